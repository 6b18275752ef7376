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

  py::object starts(size_t length, int boundary) const {
    return id_array(under_lock(replay_->mutex(), true, [&] {
      return sequence_starts(content_->content().rows, length, static_cast<Boundary>(boundary));
    }));
  }

 private:
  std::shared_ptr<Replay> replay_;
  std::optional<ContentCopy> content_;
  uint64_t revision_ = 0;
};

class Reader : public Feeder<Replay> {
 public:
  // `rows` is how many to draw, or an array of ids. With a `length`, each starts a sequence.
  //
  // It returns the arrays of `Results` or, if it is given a feed, a `Pending` of them. It gives up
  // if `pipe`, unless that is -1, reports a signal. It returns None, having done nothing, if the
  // selection lacks the array that marks open ends: only under the mutex is that known for sure.
  py::object read(py::handle rows, size_t n_step, double gamma, double beta, npy_intp length,
                  int boundary, const Selection& selection, py::handle out, py::handle feed_or_none,
                  py::handle frozen_or_none, int pipe) {
    Feed* const feed = pointer_to<Feed>(feed_or_none);
    const Frozen* const frozen = pointer_to<Frozen>(frozen_or_none);
    const bool draws = PyLong_Check(rows.ptr());
    const std::vector<Id> ids = draws ? std::vector<Id>() : copy_of<Id>(rows, NPY_INT64);
    std::vector<npy_intp> lead;
    lead.reserve(2);
    if (draws) lead.push_back(rows.cast<npy_intp>());
    for (int axis = 0; !draws && axis < PyArray_NDIM(as_array(rows)); ++axis) {
      lead.push_back(PyArray_DIM(as_array(rows), axis));
    }
    const size_t count = draws ? static_cast<size_t>(lead[0]) : ids.size();
    if (length != 0) lead.push_back(length);
    if (length != 0 && !selection.offsets.empty()) throw py::value_error("a sequence has offsets");

    const Content& content = frozen ? frozen->content_of(*sink_) : sink_->store().content();
    const Results results(returned_, sink_->config(), selection, lead, out,
                          feed ? feed->pool : pool_);
    Request request = results.request();
    request.signals.pipe = pipe;
    request.is_deferred = feed || results.nbytes() >= kBulkBytes;
    const auto steps = static_cast<size_t>(length);
    const auto ends = static_cast<Boundary>(boundary);
    Random* const own = feed && feed->random ? &*feed->random : nullptr;
    bool lacks_marks = false;
    const auto draw = [&] {
      lacks_marks = content.rows.has_had_open_end() && !request.outputs.open_end &&
                    Outputs::wants_any(request.outputs.next_obs);
      if (lacks_marks) return Decoding();
      if (!draws && steps == 0) return read_steps(content, ids, {n_step, gamma}, request);
      if (!draws) return read_sequences(content, ids, steps, ends, gamma, request);
      if (steps == 0) return sink_->sample(count, {n_step, gamma}, beta, request, own);
      return sink_->sample_sequences(count, steps, ends, gamma, beta, request, own);
    };

    // A first draw of sequences builds an index, however little it returns.
    const bool is_long = (draws && steps != 0) || pipe >= 0;
    if (feed) {
      constexpr size_t kManyRows = 4096;
      Decoding frames = under_lock(sink_->mutex(), is_long || count >= kManyRows, draw);
      return lacks_marks ? py::none() : feed->submit(results.arrays(), std::move(frames));
    }
    if (request.is_deferred) {
      without_gil(true, [&] { draw_then_decode(draw); });
    } else {
      under_lock(sink_->mutex(), is_long, [&] { draw(); });
    }
    return lacks_marks ? py::none() : py::object(results.arrays());
  }

  std::unique_ptr<Frozen> freeze() { return std::make_unique<Frozen>(sink_); }

 protected:
  explicit Reader(py::handle plan) : Feeder(plan), returned_(plan) {}

  const Returned returned_;
  OutputArrays pool_;

 private:
  // pybind11 would try every other conversion before it took None, which doubles a call's cost.
  template <class T>
  static T* pointer_to(py::handle object) {
    if (object.is_none()) return nullptr;
    if (!py::isinstance<T>(object)) throw py::type_error("a feed or a copy has the wrong type");
    return object.cast<T*>();
  }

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
