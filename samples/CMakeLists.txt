cmake_minimum_required(VERSION 3.24)
project(rowkit LANGUAGES CUDA)

add_library(rowkit src/halo.cu src/paged.cu src/row_sums.cu src/scale.cu)
target_include_directories(rowkit PUBLIC include)
target_compile_features(rowkit PUBLIC cuda_std_17)
set_target_properties(rowkit PROPERTIES CUDA_ARCHITECTURES "90;120")
