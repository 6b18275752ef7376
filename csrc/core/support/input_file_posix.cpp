#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

#include <atomic>
#include <utility>

#include "support/input_file.hpp"

namespace fastframes {
namespace {

struct Copy {
  std::span<const Byte> from;
  sigjmp_buf way_out;
};

thread_local Copy* volatile copy_under_way = nullptr;
struct sigaction action_before;

void on_bus_error(int, siginfo_t* info, void*) {
  const Byte* address = static_cast<const Byte*>(info->si_addr);
  const bool is_fault = info->si_code > 0 && info->si_code != SI_USER;
  if (Copy* copy = copy_under_way; copy && is_fault && copy->from.data() <= address + kPadding &&
                                   address < copy->from.data() + copy->from.size() + kPadding) {
    siglongjmp(copy->way_out, 1);
  }
  // It is someone else's, so it goes where it would have gone: a fault comes again by itself. That
  // handler may pass it back here, and then the default ends the process.
  struct sigaction fallback{};
  fallback.sa_handler = SIG_DFL;
  const struct sigaction next = std::exchange(action_before, fallback);
  sigaction(SIGBUS, &next, nullptr);
  if (!is_fault) raise(SIGBUS);
}

bool is_installed() {
  struct sigaction now{};
  sigaction(SIGBUS, nullptr, &now);
  return now.sa_sigaction == on_bus_error;
}

}  // namespace

InputFile::InputFile(int descriptor, size_t size, std::string path)
    : path_(std::move(path)), mapping_(descriptor, 0, size) {}

void InputFile::guard_copies() {
  sigset_t bus;
  sigemptyset(&bus);
  sigaddset(&bus, SIGBUS);
  pthread_sigmask(SIG_UNBLOCK, &bus, nullptr);  // A fault that is blocked ends the process.
  if (is_installed()) return;
  struct sigaction ours{}, theirs{};
  ours.sa_sigaction = on_bus_error;
  ours.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;  // Then the jump need restore no mask.
  sigaction(SIGBUS, &ours, &theirs);
  if (theirs.sa_sigaction != on_bus_error) action_before = theirs;  // Else another thread has it.
}

bool InputFile::try_copy(std::span<const Byte> mapped, Byte* to) {
  Copy copy;
  copy.from = mapped;
  if (sigsetjmp(copy.way_out, 0) != 0) {
    copy_under_way = nullptr;
    return false;
  }
  copy_under_way = &copy;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  copy_value(to, mapped.data(), mapped.size());
  std::atomic_signal_fence(std::memory_order_seq_cst);
  copy_under_way = nullptr;
  return true;
}

}  // namespace fastframes
