# zooparity suite suite.yaml
name: gate
sides: [onednn, cudnn]
seeds: [1, 2]

# Any flag of `zooparity compare`, here for every model.
batch: 4
repeat: 2

models:
  - resnet18_v1
  - densenet121
  # Relative to this file. The client uploads it.
  - model: nets/classifier.onnx
    name: classifier
    # Optional: fail if the sides are further apart than this, though neither is at fault.
    budgets: {logits: 1e-3}

# A fault to live with for now. It is still shown, but fails no job and raises no alert.
# accept:
#   - name: strided-overrun
#     reason: reported upstream, and fixed in the next release
#     case: classifier
#     side: onednn
#     layer: "stage2.*"
#     phase: backward_data
#     kind: overrun
