// As much of the C and C++ libraries as CUDA's own headers need. Each standard header of the stand-in includes this.
#pragma once
#define _CRTIMP
#define _ACRTIMP
#define __CRTDECL __cdecl
#define NULL 0
#define INT_MAX 2147483647
#define UINT_MAX 0xffffffffu
#define offsetof(type, member) __builtin_offsetof(type, member)
typedef unsigned __int64 size_t;
typedef __int64 ptrdiff_t;
typedef long clock_t;
typedef char* va_list;
typedef struct _iobuf FILE;
#ifdef __cplusplus
extern "C" int __cdecl atexit(void(__cdecl*)(void));
extern "C" void __cdecl exit(int);
extern "C" unsigned short _byteswap_ushort(unsigned short);
extern "C" unsigned long _byteswap_ulong(unsigned long);
extern "C" unsigned __int64 _byteswap_uint64(unsigned __int64);
extern "C" int __cdecl fprintf(FILE*, const char*, ...);
template <class T> bool isfinite(T) noexcept;
template <class T> bool isinf(T) noexcept;
template <class T> bool isnan(T) noexcept;
extern "C" { double _j0(double), _j1(double), _jn(int, double), _y0(double), _y1(double), _yn(int, double); }
extern "C" FILE* stderr;
namespace std {
using ::fprintf;
struct string {
    string(const char*);
    const char* c_str() const;
};
template <class T> T&& forward(T&);
template <bool, class T> using enable_if_t = T;
template <class> constexpr bool is_arithmetic_v = true;
template <class, class> using _Common_float_type_t = double;
}
#endif
