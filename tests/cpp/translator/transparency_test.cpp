// Under translation a program behaves as it does natively, or continues natively with a reason.

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <cfenv>
#include <condition_variable>
#include <csetjmp>
#include <csignal>
#include <latch>
#include <thread>

#include "tests/cpp/translator/code_page.hpp"

namespace layerprof::translator {
namespace {

using namespace std::chrono_literals;

class scoped_handler_t {
 public:
  scoped_handler_t(int signal, void (*handler)(int, siginfo_t*, void*), int flags = 0)
      : signal_(signal) {
    struct sigaction action{};
    action.sa_sigaction = handler;
    action.sa_flags = SA_SIGINFO | flags;
    sigaction(signal, &action, &previous_);
  }
  scoped_handler_t(const scoped_handler_t&) = delete;
  scoped_handler_t& operator=(const scoped_handler_t&) = delete;
  ~scoped_handler_t() { sigaction(signal_, &previous_, nullptr); }

 private:
  int signal_;
  struct sigaction previous_{};
};

struct pipe_t {
  pipe_t() { EXPECT_EQ(pipe(descriptors.data()), 0); }
  pipe_t(const pipe_t&) = delete;
  pipe_t& operator=(const pipe_t&) = delete;
  ~pipe_t() {
    for (const int descriptor : descriptors) close(descriptor);
  }

  void send(char byte) const { EXPECT_EQ(write(descriptors[1], &byte, 1), 1); }
  // Returns the byte, or -errno.
  int receive() const {
    char byte = 0;
    return read(descriptors[0], &byte, 1) == 1 ? byte : -errno;
  }

  std::array<int, 2> descriptors{};
};

template <class Call>
void expect_translated(Call call) {
  const report_t& report = run_translated(call);
  EXPECT_EQ(report.failure, failure_t::none) << report.failure_detail;
}

void write_function(uint8_t* code, int result) {
  assembler_t(code).emit({0xb8, result, 0, 0, 0, 0xc3});  // mov eax, result; ret
}

TEST(rewritten_code, in_place_after_mprotect_and_through_a_second_mapping) {
  const code_page_t in_place, reprotected;
  const int file = memfd_create("code", 0);
  ASSERT_EQ(ftruncate(file, page_bytes), 0);
  void* writable = mmap(nullptr, page_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  void* executable = mmap(nullptr, page_bytes, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
  expect_translated([&] {
    for (int version = 0; version < 10; ++version) {
      write_function(in_place.code(), version);
      EXPECT_EQ(in_place.call(), version);
      reprotected.protect(PROT_READ | PROT_WRITE);
      write_function(reprotected.code(), version);
      reprotected.protect(PROT_READ | PROT_EXEC);
      EXPECT_EQ(reprotected.call(), version);
      write_function(static_cast<uint8_t*>(writable), version);
      EXPECT_EQ(reinterpret_cast<int (*)()>(executable)(), version);
    }
  });
  munmap(writable, page_bytes);
  munmap(executable, page_bytes);
  close(file);
}

TEST(rewritten_code, by_the_instruction_before_it) {
  const code_page_t page;
  // inc dword [the operand of the mov]; mov eax, 0; ret
  assembler_t(page.code()).emit({0xff, 0x05, 1, 0, 0, 0, 0xb8, 0, 0, 0, 0, 0xc3});
  const report_t& report = run_translated([&] {
    for (int call = 1; call <= 3000; ++call) ASSERT_EQ(page.call(), call);
  });
  EXPECT_EQ(page.get_execution_counts(report).at(to_word(page.code())), 3000);
}

TEST(threads, block_on_each_other_through_pipes_and_condition_variables) {
  expect_translated([] {
    const pipe_t requests, replies;
    const std::jthread server([&] {
      for (int byte = 0; (byte = requests.receive()) != 0;)
        replies.send(static_cast<char>(byte + 1));
    });
    for (char byte = 1; byte < 50; ++byte) {
      requests.send(byte);
      EXPECT_EQ(replies.receive(), byte + 1);
    }
    requests.send(0);

    std::mutex mutex;
    std::condition_variable condition;
    std::unique_lock lock(mutex);
    const auto start = std::chrono::steady_clock::now();
    EXPECT_FALSE(condition.wait_for(lock, 2ms, [] { return false; }));
    EXPECT_GE(std::chrono::steady_clock::now() - start, 2ms);
  });
}

TEST(threads, that_are_blocked_at_the_start_and_the_end_notice_nothing) {
  const pipe_t pipe;
  std::latch has_started(1);
  const std::jthread waiter([&] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, nullptr);
    has_started.count_down();
    pollfd readable{pipe.descriptors[0], POLLIN, 0};
    EXPECT_EQ(poll(&readable, 1, 20'000), 1);
  });
  has_started.wait();
  std::this_thread::sleep_for(20ms);
  for (int session = 0; session < 3; ++session)
    expect_translated([] { std::this_thread::sleep_for(5ms); });
  pipe.send(1);
}

void run_threads(size_t thread_count) {
  static thread_local int thread_id;
  std::latch all_started(static_cast<ptrdiff_t>(thread_count));
  std::vector<std::jthread> threads;
  threads.reserve(thread_count);
  for (size_t index = 0; index < thread_count; ++index) {
    threads.emplace_back([&, rounding = index % 2 == 0 ? FE_UPWARD : FE_DOWNWARD] {
      thread_id = gettid();
      std::fesetround(rounding);
      all_started.arrive_and_wait();
      EXPECT_EQ(thread_id, gettid());
      EXPECT_EQ(std::fegetround(), rounding);
    });
  }
}

TEST(threads, keep_their_own_state_and_64_are_simulated) {
  const report_t& report = run_translated([] { run_threads(max_simulated_threads - 1); });
  EXPECT_EQ(report.threads.size(), max_simulated_threads);
  EXPECT_EQ(run_translated([] { run_threads(max_simulated_threads + 8); }).failure,
            failure_t::too_many_threads);
}

TEST(control_flow, exceptions_and_longjmp_unwind_the_stack) {
  expect_translated([] {
    EXPECT_THROW(static_cast<void>(std::stoi("text")), std::invalid_argument);
    static sigjmp_buf target;
    const scoped_handler_t handler(SIGUSR1, [](int, siginfo_t*, void*) { siglongjmp(target, 1); });
    for (volatile int round = 0; round < 2; round = round + 1) {
      if (sigsetjmp(target, 1) != 0) continue;
      raise(SIGUSR1);
      ADD_FAILURE() << "the handler returned";
    }
  });
}

std::atomic<int> signal_count, handling_thread;

void count_signal(int /*signal*/, siginfo_t* /*details*/, void* /*context*/) {
  EXPECT_EQ(std::fegetround(), FE_TONEAREST);
  handling_thread = gettid();
  ++signal_count;
}

TEST(signals, a_timer_interrupts_a_loop_whose_state_is_preserved) {
  const scoped_handler_t handler(SIGALRM, count_signal, SA_RESTART);
  signal_count = 0;
  expect_translated([] {
    std::fesetround(FE_UPWARD);
    const itimerval every_millisecond{{0, 1000}, {0, 1000}}, never{};
    setitimer(ITIMER_REAL, &every_millisecond, nullptr);
    long double sum = 0;
    uint64_t iteration_count = 0;
    for (; signal_count < 5; ++iteration_count) sum += 1;
    setitimer(ITIMER_REAL, &never, nullptr);
    EXPECT_EQ(sum, iteration_count);
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    std::fesetround(FE_TONEAREST);
  });
}

TEST(signals, wait_for_the_mask_and_use_the_signal_stack) {
  expect_translated([] {
    static std::array<char, 64 << 10> memory;
    const stack_t stack{memory.data(), 0, memory.size()};
    stack_t previous{};
    sigaltstack(&stack, &previous);
    const scoped_handler_t handler(
        SIGUSR1,
        [](int, siginfo_t* details, void*) {
          EXPECT_LT(to_word(details) - to_word(memory.data()), memory.size());
          ++signal_count;
        },
        SA_ONSTACK);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    signal_count = 0;
    pthread_sigmask(SIG_BLOCK, &set, nullptr);
    raise(SIGUSR1);
    EXPECT_EQ(signal_count, 0);
    pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
    EXPECT_EQ(signal_count, 1);
    sigaltstack(&previous, nullptr);
  });
}

TEST(signals, interrupt_or_restart_the_blocking_call_of_their_thread) {
  for (const int flags : {0, SA_RESTART}) {
    const scoped_handler_t handler(SIGUSR1, count_signal, flags);
    expect_translated([&] {
      const pipe_t pipe;
      std::atomic<int> result = 0;
      std::jthread reader([&] {
        const int byte = pipe.receive();
        EXPECT_EQ(handling_thread, gettid());
        result = byte;
      });
      for (signal_count = 0; result == 0 && (flags == 0 || signal_count < 5);
           std::this_thread::sleep_for(1ms))
        pthread_kill(reader.native_handle(), SIGUSR1);
      pipe.send(7);
      reader.join();
      EXPECT_EQ(result, flags == 0 ? -EINTR : 7);
    });
  }
}

TEST(failures, a_fault_reaches_its_handler_with_the_exact_state) {
  static const code_page_t* page;
  const scoped_handler_t handler(SIGSEGV, [](int, siginfo_t*, void* context) {
    EXPECT_EQ(static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP],
              to_word(page->code()) + 10);
    mprotect(page->data(), page_bytes, PROT_READ);
  });
  const code_page_t far_page(true);
  page = &far_page;
  assembler_t out(page->code());
  out.load_constant(rsi, 42);
  out.load(rbx, page->data());         // its translation borrows rsi
  out.emit({0x48, 0x89, 0xf0, 0xc3});  // mov rax, rsi; ret
  mprotect(page->data(), page_bytes, PROT_NONE);
  const report_t& report = run_translated([] {
    uint64_t result = 0;
    asm volatile("sub $128, %%rsp; call *%1; add $128, %%rsp"
                 : "=a"(result)
                 : "r"(page->code())
                 : "rbx", "rsi", "cc");
    EXPECT_EQ(result, 42);
  });
  EXPECT_EQ(report.failure, failure_t::fault);
  EXPECT_EQ(report.failure_detail, to_word(page->code()) + 10);
}

TEST(failures, have_a_reason_and_the_call_finishes_natively) {
  const scoped_handler_t handler(SIGTRAP, count_signal);
  signal_count = 0;
  EXPECT_EQ(run_translated([] { asm volatile("int3"); }).failure,
            failure_t::unsupported_instruction);
  EXPECT_EQ(signal_count, 1);

  int status = 0;
  const auto start_child = [&] {
    if (fork() == 0) _exit(3);
    wait(&status);
  };
  EXPECT_EQ(run_translated(start_child).failure, failure_t::child_process);
  EXPECT_EQ(WEXITSTATUS(status), 3);

  uint64_t sum = 0;
  const auto add_up = [&] {
    for (volatile uint64_t term = 1; term <= 2'000'000; term = term + 1) sum += term;
  };
  options_t options = make_options();
  options.deadline = 1;
  EXPECT_EQ(run_translated(add_up, options).failure, failure_t::timeout);
  options = make_options();
  options.memory_limit = 1;
  EXPECT_EQ(run_translated(add_up, options).failure, failure_t::memory_limit);
  EXPECT_EQ(sum, uint64_t{2'000'000} * 2'000'001);
}

}  // namespace
}  // namespace layerprof::translator
