if(zooparity_has_cuda)
  include(${PROJECT_SOURCE_DIR}/cmake/cudnn.cmake)
endif()

zooparity_worker(cudnn SOURCES definition.cc launcher.cc nvidia_libraries.cc DEPS zooparity_worker)

if(NOT (cudnn_include AND cudnn_library))
  message(STATUS "cuDNN 9 with CUDA 12 or later: not found, so the cudnn backend will say so")
  set_source_files_properties(launcher.cc PROPERTIES COMPILE_DEFINITIONS ZOOPARITY_CUDA_MAJOR=0)
  return()
endif()
message(STATUS "cuDNN: ${cudnn_library}")
set_source_files_properties(launcher.cc PROPERTIES
  COMPILE_DEFINITIONS ZOOPARITY_CUDA_MAJOR=${CUDAToolkit_VERSION_MAJOR})

zooparity_kernels(zooparity_cuda_kernels STATIC
  kernels.cu layer_kernels.cu row_kernels.cu transformer_kernels.cu)
set_target_properties(zooparity_cuda_kernels PROPERTIES CUDA_STANDARD 20)
target_link_libraries(zooparity_cuda_kernels PUBLIC CUDA::cudart)
target_compile_options(zooparity_cuda_kernels PRIVATE -lineinfo)

zooparity_library(cudnn_api
  SOURCES graph_api.cc status.cc
  DEPS zooparity_base CUDA::cudart CUDA::cublas ${cudnn_library})
target_include_directories(zooparity_cudnn_api SYSTEM PUBLIC ${cudnn_include})

zooparity_program(zooparity-worker-cudnn-cuda FOLDER libexec/zooparity/cuda
  SOURCES activation.cc attention.cc attention_graph.cc batch_norm.cc broadcast.cc convolution.cc
          cudnn_backend.cc definition.cc dense.cc embedding.cc engines.cc epilogue.cc formula.cc
          gpu.cc graph_stage.cc group_norm.cc kernel_builder.cc launched_kernels.cc loss.cc lrn.cc
          main.cc matrices.cc memory.cc movement.cc operation_graph.cc pooling.cc random_streams.cc
          resample.cc softmax.cc sum.cc
  DEPS zooparity_worker zooparity_cuda_kernels zooparity_cudnn_api ${CMAKE_DL_LIBS})
set_target_properties(zooparity-worker-cudnn-cuda PROPERTIES OUTPUT_NAME zooparity-worker-cudnn)
add_dependencies(zooparity-worker-cudnn zooparity-worker-cudnn-cuda)
