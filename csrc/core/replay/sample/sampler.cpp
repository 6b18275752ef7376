#include "replay/sample/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <stdexcept>
#include <string>

#include "replay/sample/among.hpp"

namespace fastframes {
namespace {

constexpr size_t kMaxIndexes = 8, kMostRedraws = 16;

[[noreturn]] void refuse_priority(const char* rule, double priority) {
  char text[32];
  std::snprintf(text, sizeof text, "%g", priority);
  throw std::invalid_argument(std::string("a priority must be ") + rule + ", but one is " + text);
}

}  // namespace

double checked_priority(double priority) {
  if (!(priority >= 0) || std::isinf(priority))
    refuse_priority("finite and not negative", priority);
  return priority;
}

Sampler::Sampler(const Config& config, const Rows& rows) : config_(config), rows_(rows) {
  if (config.prioritized) priorities_.emplace(config.capacity, rows.first());
}

double Sampler::weight_of(double priority) const {
  if (checked_priority(priority) == 0) return 0;
  const double weight = std::pow(priority, config_.alpha);
  if (weight > kMaxWeight) refuse_priority("under 1e290 when raised to alpha", priority);
  return std::max(weight, std::numeric_limits<double>::min());
}

// Several priorities have one weight. Of those, one that people are likely to have given is taken.
double Sampler::priority(Id id) const {
  const double weight = (*priorities_)[id];
  if (weight == 0 || config_.alpha == 0) return weight;
  const double root =
      std::clamp(std::pow(weight, 1 / config_.alpha), std::numeric_limits<double>::min(),
                 std::numeric_limits<double>::max());
  if (root > 1e30 || root < 1e-30) return root;
  const double scale = std::pow(10, std::ceil(11 - std::log10(root)));
  for (const double likely : {double{static_cast<float>(root)}, std::round(root * scale) / scale}) {
    if (std::pow(likely, config_.alpha) == weight) return likely;
  }
  return root;
}

void Sampler::prepare_add(const Steps& steps) {
  if (!priorities_) return;
  incoming_.clear();
  for (size_t i = 0; i < steps.count; ++i) {
    if (!steps.kept(i)) continue;
    incoming_.push_back(steps.priorities.data ? weight_of(steps.priorities.at<double>(i))
                                              : largest_weight_);
  }
  priorities_->reserve(rows_.end() + static_cast<Id>(incoming_.size()));
}

void Sampler::prepare_add(std::span<const double> priorities) {
  if (!priorities_) return;
  incoming_.clear();
  double largest = largest_weight_;
  for (const double priority : priorities) {
    incoming_.push_back(std::isnan(priority) ? largest : weight_of(priority));
    largest = std::max(largest, incoming_.back());
  }
  priorities_->reserve(rows_.end() + static_cast<Id>(incoming_.size()));
}

void Sampler::finish_add() noexcept {
  if (!priorities_) return;
  Id id = priorities_->end();
  priorities_->slide(rows_.first(), rows_.end());
  for (const double weight : incoming_) {
    largest_weight_ = std::max(largest_weight_, weight);
    if (rows_.holds(id)) priorities_->set(id, weight);
    ++id;
  }
  if (incoming_.capacity() > 4096) incoming_ = std::vector<double>();
}

void Sampler::update_priorities(std::span<const Id> ids, const Source& values) {
  if (!priorities_) throw std::invalid_argument("this buffer has no priorities");
  std::vector<double> weights(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    if (rows_.holds(ids[i])) priorities_->prefetch_weight(ids[i]);
    weights[i] = weight_of(values.at<double>(i));
  }
  for (size_t i = 0; i < ids.size(); ++i) {
    if (!rows_.holds(ids[i])) continue;
    largest_weight_ = std::max(largest_weight_, weights[i]);
    priorities_->set(ids[i], weights[i]);
    for (SequenceIndex& index : indexes_) index.reweigh(ids[i], *priorities_);
  }
}

void Sampler::reset_priorities() noexcept {
  if (!priorities_) return;
  for (Id id = rows_.first(); id < rows_.end(); ++id) priorities_->leaf(id) = 1;
  priorities_->rebuild();
  largest_weight_ = 1;
  indexes_.clear();
}

void Sampler::relink(std::span<const Id> ids) noexcept {
  for (SequenceIndex& index : indexes_) {
    for (const Id id : ids) index.relink(id, rows_, priorities());
  }
}

void Sampler::forget_open_ends() noexcept {
  indexes_.remove_if([](const SequenceIndex& index) { return index.kind().needs_next_obs; });
}

void Sampler::clear() noexcept {
  if (priorities_) priorities_->restart_at(rows_.first());
  largest_weight_ = 1;
  indexes_.clear();
}

const SumTree& Sampler::starts(SequenceIndex::Kind kind) {
  const auto found = std::find_if(indexes_.begin(), indexes_.end(),
                                  [&](const auto& index) { return index.kind() == kind; });
  if (found != indexes_.end()) {
    indexes_.splice(indexes_.begin(), indexes_, found);
  } else {
    indexes_.emplace_front(kind, config_.capacity);
    if (indexes_.size() > kMaxIndexes) indexes_.pop_back();
  }
  return indexes_.front().catch_up(rows_, priorities());
}

std::vector<Id> Sampler::draw(const SumTree* tree, Random& random, size_t count) const {
  std::vector<Id> ids(count);
  if (tree) return tree->draw(random, ids), ids;
  for (Id& id : ids) id = rows_.first() + static_cast<Id>(random.below(rows_.size()));
  return ids;
}

// Drawing again leaves the other steps' chances in proportion. Open ends are seldom many, so the
// index that has none of them is built only if a few tries are not enough.
void Sampler::replace_open_ends(Random& random, std::vector<Id>& ids) {
  for (const Id id : ids) prefetch(&rows_[id]);
  std::vector<size_t> places(ids.size());
  std::iota(places.begin(), places.end(), size_t{0});
  for (size_t tries = 0;; ++tries) {
    std::erase_if(places, [&](size_t place) { return !rows_[ids[place]].is_open_end(); });
    if (places.empty()) return;
    const SumTree* tree =
        tries < kMostRedraws ? priorities() : &starts({1, Within::kEpisode, true});
    if (tree && tree->total() == 0) {
      throw std::invalid_argument(
          "no step that can be drawn has an observation after its action. Leave next_obs out of "
          "fields, or give each episode its final observation");
    }
    const std::vector<Id> others = draw(tree, random, places.size());
    for (size_t i = 0; i < places.size(); ++i) ids[places[i]] = others[i];
  }
}

Draw Sampler::weighed(std::vector<Id> ids, double beta) const {
  std::vector<float> weights(ids.size(), 1);
  if (priorities_) {
    double least = kMaxWeight;
    for (const Id id : ids) least = std::min(least, (*priorities_)[id]);
    for (size_t i = 0; i < ids.size(); ++i) {
      weights[i] = static_cast<float>(std::pow(least / (*priorities_)[ids[i]], beta));
    }
  }
  return {std::move(ids), std::move(weights)};
}

Draw Sampler::transitions(Random& random, size_t count, double beta, bool needs_next_obs,
                          const std::vector<Id>* among) {
  return weighed(steps(random, count, needs_next_obs, among), beta);
}

std::vector<Id> Sampler::steps(Random& random, size_t count, bool needs_next_obs,
                               const std::vector<Id>* among) {
  if (rows_.size() == 0) throw std::invalid_argument("the buffer is empty: add to it first");
  if (priorities_ && priorities_->total() == 0) {
    throw std::invalid_argument("every priority is zero, so nothing can be drawn");
  }
  if (among) {
    const Chances chances{priorities(), priorities_.has_value(), needs_next_obs};
    return draw_among(rows_, *among, chances, random, count);
  }
  std::vector<Id> ids = draw(priorities(), random, count);
  if (needs_next_obs && rows_.has_had_open_end()) replace_open_ends(random, ids);
  return ids;
}

Draw Sampler::sequences(Random& random, size_t count, size_t length, Boundary boundary, double beta,
                        bool needs_next_obs, const std::vector<Id>* among) {
  if (length > 1) require_own_streams(rows_);
  std::vector<Id> first = needs_next_obs && rows_.has_had_open_end()
                              ? whole_first_steps(random, count, length, boundary, among)
                              : first_steps(random, count, length, boundary, among);
  return sequences_of(rows_, weighed(std::move(first), beta), length, boundary);
}

std::vector<Id> Sampler::first_steps(Random& random, size_t count, size_t length, Boundary boundary,
                                     const std::vector<Id>* among) {
  if (boundary == Boundary::kPad || rows_.size() == 0) return steps(random, count, false, among);
  const Within within = within_of(boundary);
  const SumTree& tree = starts({length, within});
  if (tree.total() == 0) {
    throw std::invalid_argument("length is " + std::to_string(length) + ", but no " +
                                (within == Within::kStream ? "stream" : "episode") +
                                " in the buffer has that many steps" +
                                (priorities_ ? " from one whose priority is above zero" : ""));
  }
  const Chances chances{&tree, priorities_.has_value(), false, length};
  return among ? draw_among(rows_, *among, chances, random, count) : draw(&tree, random, count);
}

// The first steps of sequences whose last step is no open end. Twice as many are proposed each
// time, until that would cost more than listing all that qualify.
std::vector<Id> Sampler::whole_first_steps(Random& random, size_t count, size_t length,
                                           Boundary boundary, const std::vector<Id>* among) {
  const auto is_open_ended = [&](Id start) {
    return rows_[end_of_sequence(rows_, start, length, within_of(boundary))].is_open_end();
  };
  std::vector<Id> kept;
  size_t proposed = count;
  do {
    for (const Id id : first_steps(random, proposed, length, boundary, among)) {
      if (kept.size() < count && !is_open_ended(id)) kept.push_back(id);
    }
    if (kept.size() == count) return kept;
  } while ((proposed *= 2) <= rows_.size());
  std::vector<Id> whole = sequence_starts(rows_, length, boundary, rows_.end());
  std::erase_if(whole, [&](Id id) {
    return (among && !std::binary_search(among->begin(), among->end(), id)) || is_open_ended(id);
  });
  if (whole.empty()) {
    throw std::invalid_argument(
        "no sequence that can be drawn has an observation after its last action. Ask for a shorter "
        "one, or give each episode its final observation");
  }
  return first_steps(random, count, length, boundary, &whole);
}

Draw sequences_of(const Rows& rows, const Draw& first, size_t length, Boundary boundary) {
  Draw result{sequences_from(rows, first.ids, length, within_of(boundary)), {}};
  result.weights.resize(result.ids.size());
  for (size_t i = 0; i < first.ids.size(); ++i) {
    for (size_t at = i * length; at < (i + 1) * length && result.ids[at] != kNoId; ++at) {
      result.weights[at] = first.weights[i];
    }
  }
  return result;
}

}  // namespace fastframes
