// The calls that read a buffer. Each draws and copies rows under the buffer's mutex, and decodes
// after it has let go.
#pragma once

#include "feed.hpp"
#include "feeder.hpp"
#include "replay/replay.hpp"
#include "results.hpp"

namespace fastframes {

// A read of `next_obs` has no array in which to mark open ends, but the buffer has had some. Only
// under the mutex is that known for sure, so the caller then asks again with such an array.
struct HasOpenEnds : std::exception {};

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

// Each read returns the arrays of `Results` or, if it is given a feed, a `Pending` of them. It
// gives up if `pipe`, unless that is -1, reports a signal.
class Reader : public Feeder<Replay> {
 public:
  py::object sample(npy_intp count, size_t n_step, double gamma, double beta,
                    const Selection& selection, py::handle out, Feed* feed, int pipe) {
    return read({sink_->store().content(), selection, {&count, 1}, out, feed, pipe},
                [&](const Request& request) {
                  return sink_->sample(static_cast<size_t>(count), {n_step, gamma}, beta, request,
                                       own_random(feed));
                });
  }

  py::object sample_sequences(npy_intp count, npy_intp length, int boundary, double gamma,
                              double beta, const Selection& selection, py::handle out, Feed* feed) {
    const npy_intp lead[] = {count, length};
    return read({sink_->store().content(), selection, lead, out, feed, -1, /*may_take_long=*/true},
                [&](const Request& request) {
                  return sink_->sample_sequences(
                      static_cast<size_t>(count), static_cast<size_t>(length),
                      static_cast<Boundary>(boundary), gamma, beta, request, own_random(feed));
                });
  }

  py::object get(py::handle ids, size_t n_step, double gamma, const Frozen* frozen,
                 const Selection& selection, py::handle out, Feed* feed, int pipe) {
    const std::vector<Id> all = copy_of<Id>(ids, NPY_INT64);
    auto* array = reinterpret_cast<PyArrayObject*>(ids.ptr());
    const std::vector<npy_intp> lead(PyArray_DIMS(array),
                                     PyArray_DIMS(array) + PyArray_NDIM(array));
    const Content& content = frozen ? frozen->content_of(*sink_) : sink_->store().content();
    return read({content, selection, lead, out, feed, pipe}, [&](const Request& request) {
      return read_steps(content, all, {n_step, gamma}, request);
    });
  }

  py::object get_sequences(py::handle starts, npy_intp length, int boundary, double gamma,
                           const Frozen& frozen, const Selection& selection, py::handle out,
                           Feed* feed) {
    const std::vector<Id> all = copy_of<Id>(starts, NPY_INT64);
    const npy_intp lead[] = {static_cast<npy_intp>(all.size()), length};
    const Content& content = frozen.content_of(*sink_);
    return read({content, selection, lead, out, feed, -1}, [&](const Request& request) {
      return read_sequences(content, all, static_cast<size_t>(length),
                            static_cast<Boundary>(boundary), gamma, request);
    });
  }

  std::unique_ptr<Frozen> freeze() { return std::make_unique<Frozen>(sink_); }

 protected:
  explicit Reader(py::handle plan) : Feeder(plan), returned_(plan) {}

  const Returned returned_;
  OutputArrays pool_;

 private:
  struct Call {
    const Content& content;
    const Selection& selection;
    Lead lead;
    py::handle out;
    Feed* feed;
    int pipe;
    bool may_take_long = false;  // however little it returns
  };

  static Random* own_random(Feed* feed) { return feed && feed->random ? &*feed->random : nullptr; }

  template <class Draw>
  py::object read(const Call& call, Draw unchecked_draw) {
    const auto draw = [&](const Request& request) {
      if (call.content.rows.has_had_open_end() && !request.outputs.open_end &&
          Outputs::wants_any(request.outputs.next_obs)) {
        throw HasOpenEnds();
      }
      return unchecked_draw(request);
    };
    const Results results(returned_, sink_->config(), call.selection, call.lead, call.out,
                          call.feed ? call.feed->pool : pool_);
    Request request = results.request();
    request.signals.pipe = call.pipe;
    request.is_deferred = call.feed || results.nbytes() >= kBulkBytes;
    const bool is_long = call.may_take_long || call.pipe >= 0;
    if (call.feed) {
      constexpr npy_intp kManyRows = 4096;
      const bool has_many = !call.lead.empty() && call.lead[0] >= kManyRows;
      Decoding frames =
          under_lock(sink_->mutex(), is_long || has_many, [&] { return draw(request); });
      return call.feed->submit(results.arrays(), std::move(frames));
    }
    if (request.is_deferred) {
      without_gil(true, [&] { draw_then_decode([&] { return draw(request); }); });
    } else {
      under_lock(sink_->mutex(), is_long, [&] { draw(request); });
    }
    return results.arrays();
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
