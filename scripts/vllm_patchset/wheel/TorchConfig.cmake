# What find_package(Torch) finds in a CPU build. The package index's torch is a CUDA build, whose own file insists on
# a CUDA toolkit; the CPU back end needs only its headers and two libraries.
execute_process(
  COMMAND "${VLLM_PYTHON_EXECUTABLE}" -c "import sysconfig; print(sysconfig.get_path('platlib'))"
  OUTPUT_VARIABLE _packages OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

add_library(torch INTERFACE IMPORTED)
foreach(_folder IN ITEMS include include/torch/csrc/api/include)
  target_include_directories(torch INTERFACE "${_packages}/torch/${_folder}")
endforeach()
foreach(_library IN ITEMS c10 torch_cpu)
  target_link_libraries(torch INTERFACE "${_packages}/torch/lib/lib${_library}.so")
endforeach()
