// What Visual Studio's own libraries add to the C runtime's DLLs, for programs that run under Wine.

typedef void (*Function)(void);
typedef unsigned __int64 Word;

#pragma comment(lib, "kernel32")
#pragma comment(lib, "ucrt")
#pragma comment(lib, "vcruntime140_app")
#pragma comment(lib, "mingwex")
#pragma comment(lib, "gcc")
#pragma comment(linker, "/alternatename:__chkstk=___chkstk_ms")
#pragma comment(linker, "/alternatename:??_7type_info@@6B@=_fltused")

// The linker sorts the parts of a section by what follows the `$`.
#define IN(name) __attribute__((section(name), used))
IN(".CRT$XCA") static const Function first_constructor = 0;
IN(".CRT$XCZ") static const Function last_constructor = 0;
IN(".CRT$XLA") static const Function first_callback = 0;
IN(".CRT$XLZ") static const Function last_callback = 0;
IN(".tls") char _tls_start = 0;
IN(".tls$ZZZ") char _tls_end = 0;
unsigned _tls_index;
const struct {
    const void *start, *end, *index, *callbacks;
    unsigned zeros, flags;
} _tls_used = {&_tls_start, &_tls_end, &_tls_index, &first_callback + 1, 0, 0};

int _fltused;
Word __security_cookie = 1;
void __security_check_cookie(Word cookie) {}
int __GSHandlerCheck(void) { return 1; }
void __mingw_raise_matherr(void) {}
__attribute__((naked)) static void dispatch(void) { __asm__("jmpq *%rax"); }
Function __guard_dispatch_icall_fptr = dispatch;

// Local statics, for one thread at a time.
__declspec(thread) int _Init_thread_epoch = -2;
void _Init_thread_header(int* state) { *state = *state ? *state : -1; }
void _Init_thread_footer(int* state) { *state = -2; }
void _Init_thread_abort(int* state) { *state = 0; }

int main(int count, char** arguments);
int _crt_atexit(Function function);
void _initterm(const Function* first, const Function* last);
void exit(int code);

int atexit(Function function) { return _crt_atexit(function); }

void mainCRTStartup(void) {
    _initterm(&first_constructor, &last_constructor);
    exit(main(0, 0));
}
