// The call that reads a buffer. It draws and copies rows under the buffer's mutex, and decodes
// after it has let go.
#pragma once

#include "feed.hpp"
#include "feeder.hpp"
#include "replay/replay.hpp"
#include "results.hpp"

namespace fastframes {

// A buffer's content as it was at one instant.
class Frozen {
 public:
  explicit Frozen(std::shared_ptr<Replay> replay) : replay_(std::move(replay)) {
    under_lock(replay_->mutex(), true, [&] {
      content_.emplace(replay_->store().content());
      revision_ = replay_->revision();
    });
  }
  Frozen(const Frozen&) = delete;
  ~Frozen() {
    under_lock(replay_->mutex(), false, [&] { content_.reset(); });
  }

  const Content& content_of(const Replay& replay) const {
    if (&replay != replay_.get()) throw py::value_error("this copy is of another buffer");
    return content_->content();
  }

  bool is_current() const {
    return under_lock(replay_->mutex(), false, [&] { return replay_->revision() == revision_; });
  }

  std::pair<Id, Id> id_range() const {
    return {content_->content().rows.first(), content_->content().rows.end()};
  }

  py::object starts(size_t length, int boundary, Id end) const {
    return id_array(under_lock(replay_->mutex(), true, [&] {
      return sequence_starts(content_->content().rows, length, static_cast<Boundary>(boundary),
                             end);
    }));
  }

 private:
  std::shared_ptr<Replay> replay_;
  std::optional<ContentCopy> content_;
  uint64_t revision_ = 0;
};

// pybind11 would try every other conversion before it took None, which doubles a call's cost.
template <class T>
T* pointer_to(py::handle object) {
  if (object.is_none()) return nullptr;
  if (!py::isinstance<T>(object)) throw py::type_error("an argument of a read has the wrong type");
  return object.cast<T*>();
}

// Whether a read would give stand-ins for `next_obs` without marking them.
inline bool lacks_marks(const Content& content, const Request& request) {
  return content.rows.has_had_open_end() && !request.outputs.open_end &&
         Outputs::wants_any(request.outputs.next_obs);
}

class Reader : public Feeder<Replay> {
 public:
  // `rows` is how many to draw, or an array of ids. With a `length`, each starts a sequence.
  //
  // It returns the arrays of `Results` or, if it is given a feed, a `Pending` of them. It gives up
  // if `pipe`, unless that is -1, reports a signal. It returns None, having done nothing, if the
  // selection lacks the array that marks open ends: only under the mutex is that known for sure.
  py::object read(py::handle rows, size_t n_step, double gamma, double beta, npy_intp length,
                  int boundary, py::handle among_or_none, const Selection& selection,
                  py::handle out, py::handle feed_or_none, py::handle frozen_or_none, int pipe) {
    Feed* const feed = pointer_to<Feed>(feed_or_none);
    const Frozen* const frozen = pointer_to<Frozen>(frozen_or_none);
    const Among* const among = pointer_to<Among>(among_or_none);
    const bool draws = PyLong_Check(rows.ptr());
    const std::vector<Id> ids = draws ? std::vector<Id>() : copy_of<Id>(rows, NPY_INT64);
    std::vector<npy_intp> lead;
    lead.reserve(2);
    if (draws) lead.push_back(rows.cast<npy_intp>());
    for (int axis = 0; !draws && axis < PyArray_NDIM(as_array(rows)); ++axis) {
      lead.push_back(PyArray_DIM(as_array(rows), axis));
    }
    const size_t count = draws ? static_cast<size_t>(lead[0]) : ids.size();
    const size_t ids_per_row =
        lead.size() > 1 && count != 0 ? count / static_cast<size_t>(lead[0]) : 1;
    if (length != 0) lead.push_back(length);

    const Content& content = frozen ? frozen->content_of(*sink_) : sink_->store().content();
    const Results results(returned_, sink_->config(), selection, lead, length != 0, out,
                          feed ? feed->pool : pool_);
    Request request = results.request();
    request.signals.pipe = pipe;
    request.is_deferred = feed || results.nbytes() >= kBulkBytes;
    request.among = among ? &among->ids : nullptr;
    request.ids_per_row = ids_per_row;
    request.length = std::max<size_t>(static_cast<size_t>(length), 1);
    const auto ends = static_cast<Boundary>(boundary);
    const Horizon horizon{n_step, gamma};
    bool is_unmarked = false;
    const auto draw = [&] {
      is_unmarked = lacks_marks(content, request);
      if (is_unmarked) return Decoding();
      Random& random = feed && feed->random ? *feed->random : sink_->random();
      if (feed) feed->drawn_from = random.state;
      if (draws && length == 0) return sink_->sample(count, horizon, beta, request, &random);
      if (draws) return sink_->sample_sequences(count, ends, horizon, beta, request, &random);
      Random advanced = random;
      if (request.transforms && request.transforms->is_random)
        request.window_seed = advanced.next();
      Decoding frames = length == 0 ? read_steps(content, ids, horizon, request)
                                    : read_sequences(content, ids, ends, horizon, request);
      random = advanced;
      return frames;
    };

    // A first draw of sequences builds an index, however little it returns.
    const bool is_long = (draws && length != 0) || pipe >= 0;
    if (feed) {
      constexpr size_t kManyRows = 4096;
      Decoding frames = under_lock(sink_->mutex(), is_long || count >= kManyRows, draw);
      return is_unmarked ? py::none() : feed->submit(results.arrays(), std::move(frames));
    }
    if (request.is_deferred) {
      without_gil(true, [&] { draw_then_decode(draw); });
    } else {
      under_lock(sink_->mutex(), is_long, [&] { draw(); });
    }
    return is_unmarked ? py::none() : py::object(results.arrays());
  }

  const Returned& returned() const { return returned_; }
  std::unique_ptr<Frozen> freeze() { return std::make_unique<Frozen>(sink_); }

 protected:
  explicit Reader(py::handle plan) : Feeder(plan), returned_(plan) {}

  const Returned returned_;
  OutputArrays pool_;

 private:
  static PyArrayObject* as_array(py::handle array) {
    return reinterpret_cast<PyArrayObject*>(array.ptr());
  }

  // If decoding fails, the draw is taken back, unless another has been made since.
  template <class Draw>
  void draw_then_decode(Draw draw) {
    std::unique_lock lock(sink_->mutex());
    const Random before = sink_->random();
    const Decoding frames = draw();
    const Random after = sink_->random();
    lock.unlock();
    try {
      frames.run();
    } catch (...) {
      lock.lock();
      if (sink_->random().state == after.state) sink_->random() = before;
      throw;
    }
  }
};

}  // namespace fastframes
