#include "grammar/xgrammar/interruption.h"

#include "grammar/budget.h"

namespace tandem {
namespace {

// XGrammar passes nothing of its caller's down to its parser.
const std::atomic<bool>*& flag_of_this_thread() {
  thread_local const std::atomic<bool>* flag = nullptr;
  return flag;
}

}  // namespace

Interruptible::Interruptible(const std::atomic<bool>& flag) { flag_of_this_thread() = &flag; }

Interruptible::~Interruptible() { flag_of_this_thread() = nullptr; }

}  // namespace tandem

namespace xgrammar {

// It is built to call this for each byte that it parses.
void stop_if_interrupted() {
  const std::atomic<bool>* flag = tandem::flag_of_this_thread();
  if (flag != nullptr && flag->load(std::memory_order_relaxed))
    throw tandem::grammar::Interrupted();
}

}  // namespace xgrammar
