// What a small kernel needs of the toolkit's runtime header, which nvcc reads before every unit.
// That header and the C++ library behind it are three quarters of such a kernel's compile. The PTX is the same.
#define __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__
#define __CUDA_RUNTIME_API_H__
#define __SM_32_INTRINSICS_H__
#define __SM_60_ATOMIC_FUNCTIONS_H__
#define __SURFACE_INDIRECT_FUNCTIONS_H__
#define __TEXTURE_INDIRECT_FUNCTIONS_H__
#include <stddef.h>
#include <crt/host_defines.h>
#include <device_launch_parameters.h>
#include <vector_functions.h>
#include <crt/device_functions.h>
