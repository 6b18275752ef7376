#include "replay/decode/prefetcher.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "support/thread_pool.hpp"

#ifdef __linux__
#include <sched.h>
#endif

namespace fastframes {

class Prefetcher::Crew {
 public:
  // A forked child has none of the threads, and the mutex may be locked for good. So it leaves its
  // parent's crew alone, and does not even destroy it.
  static std::shared_ptr<Crew> make() {
    return {new Crew, [](Crew* crew) {
              if (!crew->is_inherited()) delete crew;
            }};
  }
  bool is_inherited() const { return forks_ != fork_count(); }

  ~Crew() {
    std::unique_lock lock(mutex_);
    is_ending_ = true;
    lock.unlock();
    wake_.notify_all();
    for (std::thread& worker : workers_) worker.join();
  }

  void enter(Ticket& ticket) {
    if (ticket.decoding_.job_count() == 0) return;
    std::unique_lock lock(mutex_);
    queue_.push_back(&ticket);
    if (workers_.empty()) add_worker();
    lock.unlock();
    wake_.notify_all();
  }

  bool is_done(const Ticket& ticket) {
    const std::lock_guard lock(mutex_);
    return !has_jobs_left(ticket) && ticket.running_ == 0;
  }

  void finish(Ticket& ticket) {
    std::unique_lock lock(mutex_);
    const bool is_behind = has_finished_one_ && has_jobs_left(ticket);
    if (is_behind && workers_.size() + 1 < ticket.decoding_.threads()) add_worker();
    has_finished_one_ = true;
    ask_for_pages(ticket, lock);
    work_on(ticket, lock);
    done_.wait(lock, [&] { return ticket.running_ == 0; });
    if (ticket.error_) std::rethrow_exception(ticket.error_);
  }

  void withdraw(Ticket& ticket) {
    std::unique_lock lock(mutex_);
    close(ticket);
    done_.wait(lock, [&] { return ticket.running_ == 0; });
  }

 private:
  static bool has_jobs_left(const Ticket& ticket) {
    return ticket.next_job_ < ticket.decoding_.job_count();
  }

  void close(Ticket& ticket) {
    ticket.next_job_ = ticket.decoding_.job_count();
    std::erase(queue_, &ticket);
  }

  void add_worker() noexcept {
    try {
      workers_.emplace_back([this] { serve(); });
    } catch (const std::exception&) {  // The caller can do all the work.
    }
  }

  void ask_for_pages(Ticket& ticket, std::unique_lock<std::mutex>& lock) {
    if (std::exchange(ticket.has_asked_, true)) return;
    ++ticket.running_;
    lock.unlock();
    ticket.decoding_.ask_for_pages();
    lock.lock();
    if (--ticket.running_ == 0) done_.notify_all();
  }

  // Takes the ticket's tasks until none is left. Called with the mutex, and returns with it.
  void work_on(Ticket& ticket, std::unique_lock<std::mutex>& lock) {
    if (!has_jobs_left(ticket)) return;
    const Decoding& decoding = ticket.decoding_;
    const size_t task = decoding.jobs_per_task(workers_.size() + 1);
    ++ticket.running_;
    try {
      TrackReader reader(decoding.bypasses_cache());
      while (has_jobs_left(ticket)) {
        const size_t first = std::exchange(ticket.next_job_, ticket.next_job_ + task);
        lock.unlock();
        decoding.run(first, task, reader);
        lock.lock();
      }
    } catch (...) {
      if (!lock) lock.lock();
      ticket.error_ = std::current_exception();
    }
    close(ticket);
    if (--ticket.running_ == 0) done_.notify_all();
  }

  void serve() {
#ifdef __linux__
    // Such a thread does not push the one that woke it off its core.
    const sched_param none{};
    sched_setscheduler(0, SCHED_BATCH, &none);
#endif
    std::unique_lock lock(mutex_);
    for (;;) {
      wake_.wait(lock, [&] { return is_ending_ || !queue_.empty(); });
      if (is_ending_) return;
      // The disk can read for later batches while this thread decodes the first.
      const auto unasked = std::find_if(queue_.begin(), queue_.end(),
                                        [](const Ticket* ticket) { return !ticket->has_asked_; });
      if (unasked != queue_.end()) {
        ask_for_pages(**unasked, lock);
        continue;
      }
      Ticket& oldest = *queue_.front();
      has_jobs_left(oldest) ? work_on(oldest, lock) : close(oldest);
    }
  }

  const size_t forks_ = fork_count();
  std::mutex mutex_;
  std::condition_variable wake_, done_;
  std::deque<Ticket*> queue_;
  std::vector<std::thread> workers_;
  bool has_finished_one_ = false;
  bool is_ending_ = false;
};

Prefetcher::Ticket::Ticket(std::shared_ptr<Crew> crew, Decoding decoding)
    : crew_(std::move(crew)), decoding_(std::move(decoding)) {
  crew_->enter(*this);
}

Prefetcher::Ticket::~Ticket() {
  if (!crew_->is_inherited()) crew_->withdraw(*this);
}

bool Prefetcher::Ticket::is_done() const { return !crew_->is_inherited() && crew_->is_done(*this); }

void Prefetcher::Ticket::finish() {
  crew_->is_inherited() ? decoding_.run() : crew_->finish(*this);
}

std::unique_ptr<Prefetcher::Ticket> Prefetcher::submit(Decoding decoding) {
  if (!crew_ || crew_->is_inherited()) crew_ = Crew::make();
  return std::make_unique<Ticket>(crew_, std::move(decoding));
}

}  // namespace fastframes
