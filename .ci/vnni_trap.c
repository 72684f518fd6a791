// Preloaded by .ci/avx-vnni. Handles SIGILL by doing AVX-VNNI's vpdpbusd in software, and by answering a ud2 as a
// cpuid that reports AVX-VNNI. Any other illegal instruction stops the process.
#define _GNU_SOURCE
#include <cpuid.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

// Where the XSAVE area keeps the registers' low halves, the mask of the parts that are not all zero, and the high
// halves.
enum { kLowHalves = 160, kPartsInUse = 512, kHighHalves = 576, kHalf = 16 };

static const int kRegisters[16] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                   REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};

static void answer_cpuid(greg_t* registers) {
  const unsigned leaf = registers[REG_RAX], part = registers[REG_RCX];
  unsigned a, b, c, d;
  __cpuid_count(leaf, part, a, b, c, d);
  if (leaf == 7 && part == 0 && a == 0) a = 1;
  if (leaf == 7 && part == 1) a |= 1 << 4;
  registers[REG_RAX] = a, registers[REG_RBX] = b, registers[REG_RCX] = c, registers[REG_RDX] = d;
  registers[REG_RIP] += 2;
}

// VEX.256.66.0F38.W0 50 /r
static int is_vpdpbusd(const uint8_t* code) {
  return code[0] == 0xc4 && (code[1] & 0x1f) == 2 && (code[2] & 0x87) == 5 && code[3] == 0x50;
}

// Decodes the instruction's memory operand, and sets `end` to the next instruction.
static const uint8_t* memory_operand(const uint8_t* code, const greg_t* registers, const uint8_t** end) {
  const int mode = code[4] >> 6, has_index = (code[4] & 7) == 4;
  const int base = code[4 + has_index] & 7, has_base = mode != 0 || base != 5;
  const int index = has_index ? (code[5] >> 3 & 7) | (~code[1] >> 3 & 8) : 4;
  const uint8_t* const tail = code + 5 + has_index;
  const int tail_bytes = mode == 1 ? 1 : mode == 2 || !has_base ? 4 : 0;
  int32_t offset = tail_bytes == 1 ? (int8_t)*tail : 0;
  if (tail_bytes == 4) memcpy(&offset, tail, 4);
  *end = tail + tail_bytes;
  greg_t address = has_base ? registers[kRegisters[base | (~code[1] >> 2 & 8)]] : has_index ? 0 : (greg_t)*end;
  if (index != 4) address += registers[kRegisters[index]] * (1 << (code[5] >> 6));
  return (const uint8_t*)(address + offset);
}

static void do_vpdpbusd(greg_t* registers, uint8_t* state) {
  const uint8_t *const code = (const uint8_t*)registers[REG_RIP], *end = code + 5;
  const int target = (code[4] >> 3 & 7) | (~code[1] >> 4 & 8), first = ~code[2] >> 3 & 15;
  const int second = (code[4] & 7) | (~code[1] >> 2 & 8);
  const uint8_t* const memory = code[4] >> 6 == 3 ? NULL : memory_operand(code, registers, &end);
  for (int half = 0; half < 2; ++half) {
    uint8_t* const halves = state + (half ? kHighHalves : kLowHalves);
    if (!(state[kPartsInUse] & 2 << half)) memset(halves, 0, 16 * kHalf);
    state[kPartsInUse] |= 2 << half;
    const uint8_t* const unsigned_side = halves + first * kHalf;
    const int8_t* const signed_side = (const int8_t*)(memory ? memory + half * kHalf : halves + second * kHalf);
    uint32_t sums[kHalf / 4];
    memcpy(sums, halves + target * kHalf, kHalf);
    for (int i = 0; i < kHalf; ++i) sums[i / 4] += unsigned_side[i] * signed_side[i];
    memcpy(halves + target * kHalf, sums, kHalf);
  }
  registers[REG_RIP] = (greg_t)end;
}

static void on_illegal_instruction(int number, siginfo_t* info, void* context) {
  mcontext_t* const machine = &((ucontext_t*)context)->uc_mcontext;
  const uint8_t* const code = info->si_addr;
  if (code[0] == 0x0f && code[1] == 0x0b) answer_cpuid(machine->gregs);
  else if (!is_vpdpbusd(code)) signal(number, SIG_DFL);
  // A trap is slow, so one serves a whole run of them.
  while (is_vpdpbusd((const uint8_t*)machine->gregs[REG_RIP])) do_vpdpbusd(machine->gregs, (uint8_t*)machine->fpregs);
}

__attribute__((constructor)) static void install(void) {
  sigaction(SIGILL, &(struct sigaction){.sa_sigaction = on_illegal_instruction, .sa_flags = SA_SIGINFO}, NULL);
}
