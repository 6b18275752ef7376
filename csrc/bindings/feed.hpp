// The native half of `batches()`: reads whose frames are decoded on other threads.
#pragma once

#include <optional>

#include "gil.hpp"
#include "output_arrays.hpp"
#include "replay/decode/prefetcher.hpp"
#include "replay/store/store.hpp"

namespace fastframes {

// A batch that is drawn, and whose frames may still be on their way.
class Pending {
 public:
  // `inputs` is anything else that the decoding reads.
  Pending(py::tuple arrays, std::shared_ptr<void> inputs,
          std::unique_ptr<Prefetcher::Ticket> ticket)
      : arrays_(std::move(arrays)), inputs_(std::move(inputs)), ticket_(std::move(ticket)) {}

  bool is_done() const { return !ticket_ || ticket_->is_done(); }

  // All but the frames is in them already.
  py::tuple arrays() const { return arrays_; }

  py::tuple wait() {
    if (ticket_) without_gil(!is_done(), [&] { ticket_->finish(); });
    return arrays_;
  }

 private:
  py::tuple arrays_;
  std::shared_ptr<void> inputs_;
  std::unique_ptr<Prefetcher::Ticket> ticket_;  // last, so that its threads stop first
};

// What one iterator of batches owns. All of it goes with the iterator and its pending batches.
struct Feed {
  explicit Feed(bool decodes_ahead) {
    if (decodes_ahead) prefetcher.emplace();
  }

  py::object random_state() const {
    return random ? py::object(py::int_(random->state)) : py::none();
  }

  py::object submit(py::tuple arrays, Decoding decoding, std::shared_ptr<void> inputs = nullptr) {
    std::unique_ptr<Prefetcher::Ticket> ticket;
    if (prefetcher) {
      ticket = prefetcher->submit(std::move(decoding));
    } else {
      without_gil(decoding.job_count() != 0, [&] { decoding.run(); });
    }
    return py::cast(std::make_unique<Pending>(arrays, std::move(inputs), std::move(ticket)));
  }

  std::optional<Prefetcher> prefetcher;
  std::optional<Random> random;  // Without it, the buffer's generator draws.
  uint64_t drawn_from = 0;       // the state of its generator before its last draw
  OutputArrays pool;
};

}  // namespace fastframes
