// The native half of `Mix`: one batch, whose rows several buffers fill.
#pragma once

#include "buffer.hpp"
#include "replay/sample/shares.hpp"
#include "support/thread_pool.hpp"

namespace fastframes {

// The GIL guards it.
class Mixer {
 public:
  // Without `is_seeded`, it draws afresh in a forked child.
  Mixer(uint64_t state, bool is_seeded) : random_{state}, is_seeded_(is_seeded) {}

  uint64_t random_state() { return random().state; }
  uint64_t draw_seed() { return random().next(); }

  // Each of `parts` is a `Part` of fastframes/_replay/mixing/parts.py. The rest is as for
  // Reader::read.
  py::object read(const py::tuple& parts, npy_intp count, size_t n_step, double gamma, double beta,
                  npy_intp length, int boundary, const py::tuple& among, py::handle out,
                  py::handle feed_or_none, int pipe) {
    Feed* const feed = pointer_to<Feed>(feed_or_none);
    if (parts.empty() || (!among.empty() && among.size() != parts.size())) {
      throw py::value_error("a mix has the wrong number of parts");
    }
    const npy_intp both[] = {count, length};
    const Lead lead(both, length != 0 ? 2 : 1);
    std::vector<Part> all;
    all.reserve(parts.size());
    std::vector<double> weights;
    for (const py::handle part : parts) {
      const py::object into = all.empty() ? py::reinterpret_borrow<py::object>(out)
                                          : reordered(all[0].results.arrays(), part[py::int_(4)]);
      const py::object ids = among.empty() ? py::none() : py::object(among[all.size()]);
      all.emplace_back(part, pointer_to<Among>(ids), lead, into, feed ? feed->pool : pool_);
      weights.push_back(all.back().weight(part[py::int_(3)]));
    }
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    if (!(total > 0) || std::isinf(total)) {
      throw py::value_error("every source is empty: add to one first");
    }

    Random& generator = feed && feed->random ? *feed->random : random();
    const Random before = generator;
    Random own{generator.next()};
    const Random after = generator;
    try {
      const Ask ask{{n_step, gamma},
                    beta,
                    static_cast<size_t>(length),
                    static_cast<Boundary>(boundary),
                    pipe};
      const auto dealt = deal_rows(weights, static_cast<size_t>(count), own);
      const Results& results = all[0].results;
      const bool is_bulk = results.nbytes() >= kBulkBytes;
      Decoding frames(0);
      const bool is_whole = without_gil(is_bulk && !feed, [&] {
        for (size_t i = 0; i < all.size(); ++i) {
          if (!all[i].draw(dealt[i], ask, own, is_bulk && !feed, frames)) return false;
        }
        if (!feed) frames.run();
        return true;
      });
      if (!is_whole) return take_back(generator, before, after), py::none();
      if (!feed) return results.arrays();
      feed->drawn_from = before.state;
      return feed->submit(results.arrays(), std::move(frames));
    } catch (...) {
      take_back(generator, before, after);
      throw;
    }
  }

 private:
  struct Ask {
    Horizon horizon;
    double beta;
    size_t length;
    Boundary boundary;
    int pipe;
  };

  struct Part {
    Part(py::handle part, const Among* ids, Lead lead, py::handle out, OutputArrays& pool)
        : number(part[py::int_(0)].cast<Id>()),
          core(part[py::int_(1)].cast<Core&>()),
          among(ids),
          results(core.returned(), core.replay().config(),
                  part[py::int_(2)].cast<const Selection&>(), lead, lead.size() == 2, out, pool) {
      if (!results.source()) throw py::value_error("a selection is not of a mix");
    }

    // By default, how many rows it can give.
    double weight(py::handle given) const {
      const auto [first, end] = core.id_range();
      auto rows = static_cast<double>(end - first);
      if (among) {
        rows = static_cast<double>(std::lower_bound(among->ids.begin(), among->ids.end(), end) -
                                   std::lower_bound(among->ids.begin(), among->ids.end(), first));
      }
      if (given.is_none()) return rows;
      const auto value = given.cast<double>();
      if (!(value >= 0)) throw py::value_error("a weight is negative");
      if (value > 0 && rows == 0) {
        throw py::value_error(name() + " has a weight, but " +
                              (among ? "holds no id in its among" : "is empty: add to it first"));
      }
      return value;
    }

    // Returns false if the selection lacks the array that marks open ends.
    bool draw(std::span<const size_t> places, const Ask& ask, Random& random, bool lacks_gil,
              Decoding& frames) const {
      if (places.empty()) return true;
      Request request = results.request();
      request.among = among ? &among->ids : nullptr;
      request.length = std::max<size_t>(ask.length, 1);
      request.places = places;
      request.is_deferred = true;
      request.signals.pipe = ask.pipe;
      for (const size_t place : places) {
        for (size_t i = place * request.length; i < (place + 1) * request.length; ++i) {
          store(results.source() + i * sizeof(Id), number);
        }
      }
      Replay& replay = core.replay();
      const auto work = [&] {
        if (lacks_marks(replay.store().content(), request)) return false;
        const size_t count = places.size();
        frames.absorb(ask.length == 0
                          ? replay.sample(count, ask.horizon, ask.beta, request, &random)
                          : replay.sample_sequences(count, ask.boundary, ask.horizon, ask.beta,
                                                    request, &random));
        return true;
      };
      try {
        if (!lacks_gil) return under_lock(replay.mutex(), ask.length != 0 || ask.pipe >= 0, work);
        const std::lock_guard lock(replay.mutex());
        return work();
      } catch (const std::invalid_argument& error) {
        throw std::invalid_argument(name() + ": " + error.what());
      }
    }

    std::string name() const { return "sources[" + std::to_string(number) + "]"; }

    Id number;
    Core& core;
    const Among* among;
    Results results;
  };

  // The first part's arrays, in the order in which another has them.
  static py::object reordered(const py::tuple& arrays, py::handle order) {
    if (order.is_none()) return arrays;
    py::list found;
    for (const py::handle place : order) {
      found.append(place.is_none() ? py::none() : py::object(arrays[place.cast<size_t>()]));
    }
    return py::tuple(found);
  }

  // Unless another draw has been made since.
  static void take_back(Random& generator, Random before, Random after) {
    if (generator.state == after.state) generator = before;
  }

  Random& random() {
    if (!is_seeded_ && std::exchange(forks_, fork_count()) != fork_count()) {
      random_ = Random::from_system();
    }
    return random_;
  }

  Random random_;
  bool is_seeded_;
  size_t forks_ = fork_count();
  OutputArrays pool_;
};

}  // namespace fastframes
