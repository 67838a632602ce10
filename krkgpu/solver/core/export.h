// Marks the functions that Python may call. All others are hidden.
#pragma once

#ifdef _WIN32
#define KRKGPU_EXPORT extern "C" __declspec(dllexport)
#else
#define KRKGPU_EXPORT extern "C" [[gnu::visibility("default")]]
#endif
