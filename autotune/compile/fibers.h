// Fibers: a stack for each emulated GPU thread, and a direct switch between stacks.
// swapcontext would do, but it makes a system call at every switch and is 100 times slower.

#pragma once

#include <sys/mman.h>

// Saves the registers that a call must preserve, stores the stack pointer, and resumes another.
extern "C" void autotune_switch_stack(void** save, void* resume);

namespace autotune_emulator {

#if defined(__x86_64__)

// Six registers, the return address, and a word that aligns the stack as a call would.
constexpr int kFrameWords = 8, kReturnWord = 6;
asm(R"(
  .pushsection .text
  .type autotune_switch_stack, @function
autotune_switch_stack:
  .irp register, rbx, rbp, r12, r13, r14, r15
  push %\register
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp register, r15, r14, r13, r12, rbp, rbx
  pop %\register
  .endr
  ret
  .popsection
)");

#elif defined(__aarch64__)

// x30 holds the return address.
constexpr int kFrameWords = 20, kReturnWord = 0;
asm(R"(
  .pushsection .text
  .balign 4
  .type autotune_switch_stack, %function
  .macro autotune_registers op
  \op x30, x29, [sp, #0]
  \op x19, x20, [sp, #16]
  \op x21, x22, [sp, #32]
  \op x23, x24, [sp, #48]
  \op x25, x26, [sp, #64]
  \op x27, x28, [sp, #80]
  \op d8, d9, [sp, #96]
  \op d10, d11, [sp, #112]
  \op d12, d13, [sp, #128]
  \op d14, d15, [sp, #144]
  .endm
autotune_switch_stack:
  sub sp, sp, #160
  autotune_registers stp
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  autotune_registers ldp
  add sp, sp, #160
  ret
  .popsection
)");

#else
#error "The CPU device runs on x86-64 and aarch64."
#endif

constexpr int kMaxThreads = 1024;

// Stacks are taken only while a thread is under way, so a kernel with no barrier uses just one.
class Stacks {
  // A GPU thread has at most 512 KiB of local memory. The guard is a page at any page size.
  static constexpr size_t kBytes = 640 << 10, kGuardBytes = 64 << 10;
  char* spare_[kMaxThreads];
  int count_ = 0;

 public:
  ~Stacks() {
    while (count_) munmap(spare_[--count_], kBytes);
  }

  char* take() {
    if (count_) return spare_[--count_];
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
    void* stack = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (stack == MAP_FAILED || mprotect(stack, kGuardBytes, PROT_NONE)) __builtin_abort();
    return static_cast<char*>(stack);
  }

  void give_back(char* stack) { spare_[count_++] = stack; }

  // The stack pointer that, once resumed, enters `entry`. Staggered tops spread over the cache.
  static void* prepare(char* stack, int number, void (*entry)()) {
    void** frame = reinterpret_cast<void**>(stack + kBytes - number % 64 * 320) - kFrameWords;
    __builtin_memset(frame, 0, kFrameWords * sizeof(void*));
    frame[kReturnWord] = reinterpret_cast<void*>(entry);
    return frame;
  }
};

}  // namespace autotune_emulator
