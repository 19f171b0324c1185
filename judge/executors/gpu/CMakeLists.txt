zooparity_library(gpu_audit
  SOURCES distances.cc gpu_audit.cc operand.cc operation_checks.cc recording_copy.cc schedule.cc
          unpacking.cc window_audit.cc workspace.cc
  DEPS zooparity_cpu_executor)

# The kernels are built twice. As plain loops they are linted and tested where there is no GPU.
set(kernels bands checks products region rules sums tensors)
list(TRANSFORM kernels APPEND .cc OUTPUT_VARIABLE sources)
add_library(zooparity_gpu_audit_loops OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(zooparity_gpu_audit_loops PRIVATE zooparity_options zooparity_proto)

# zooparity_gpu defines OpenGpu, and brings the kernels.
if(NOT zooparity_has_cuda)
  zooparity_library(gpu SOURCES no_gpu.cc DEPS zooparity_gpu_audit)
  target_sources(zooparity_gpu INTERFACE $<TARGET_OBJECTS:zooparity_gpu_audit_loops>)
  return()
endif()

foreach(name ${kernels})
  file(CONFIGURE OUTPUT ${name}.cu CONTENT "#include \"judge/executors/gpu/${name}.cc\"\n")
  list(APPEND wrappers ${CMAKE_CURRENT_BINARY_DIR}/${name}.cu)
endforeach()
zooparity_kernels(zooparity_gpu_audit_kernels OBJECT ${wrappers})
# The rules read the attributes of operations while they plan.
target_link_libraries(zooparity_gpu_audit_kernels PRIVATE zooparity_proto)
set_target_properties(zooparity_gpu_audit_kernels PROPERTIES CUDA_STANDARD 20)
target_compile_options(zooparity_gpu_audit_kernels PRIVATE --extended-lambda --expt-relaxed-constexpr)

# With the static runtime, the judge starts where CUDA is not installed.
zooparity_library(gpu SOURCES cuda_gpu.cc DEPS zooparity_gpu_audit CUDA::cudart_static)
target_sources(zooparity_gpu INTERFACE $<TARGET_OBJECTS:zooparity_gpu_audit_kernels>)
