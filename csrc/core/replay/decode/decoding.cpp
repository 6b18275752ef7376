#include "replay/decode/decoding.hpp"

#include <atomic>

#include "support/thread_pool.hpp"

namespace fastframes {

size_t Decoding::threads_worth(size_t bytes, size_t thread_limit) {
  // Less output than this is written before another thread has woken.
  constexpr size_t kBytesPerThread = size_t{512} << 10;
  return threads_for(bytes / kBytesPerThread, thread_limit);
}

// Output of this size is written around the cache, which saves reading each line first.
bool Decoding::bypasses_cache() const { return bytes_ >= size_t{6} << 20; }

size_t Decoding::jobs_per_task(size_t threads) const {
  return std::clamp<size_t>(job_count() / threads / 4, 1, kMaxJobsPerTask / 4);
}

void Decoding::reserve(size_t jobs, size_t targets) {
  jobs_.reserve(jobs_.size() + jobs);
  targets_.reserve(targets_.size() + targets);
}

void Decoding::add_job(const Byte* packed, std::span<const Target> targets, Shape shape) {
  jobs_.push_back({packed, views_.size(), targets_.size(), targets.size(), shape.transform});
  for (const Target& target : targets) targets_.push_back(target);
  bytes_ += targets.size() * shape.size;
}

void Decoding::add(const Byte* packed_track, std::span<const Target> targets, Shape shape) {
  add_job(packed_track, targets, shape);
}

void Decoding::add(const TrackView& track, std::span<const Target> targets, Shape shape) {
  add_job(nullptr, targets, shape);
  views_.push_back(track);
}

void Decoding::add_bare(const Byte* observation, Target target, const Transform& transform) {
  TrackView track;
  track.shape = {1, 1, transform.input_size()};
  track.plain = true;
  track.data = {observation, transform.input_size()};
  add(track, {&target, 1}, {0, &transform});
}

// The bytes that a track has never change, so they can be shared. But decoding reads a little past
// a record, where the next add writes, so the newest frames are copied.
void Decoding::add_growing(const Track& track, std::span<Target> targets, Shape shape) {
  TrackView view = track.view();
  const size_t first = targets.front().observation, last = targets.back().observation;
  if (!view.plain) {
    size_t frames = view.index.size();
    while (frames != 0 && view.offset(frames) + kPadding > view.data.size()) --frames;
    if (frames < view.frame_count(last + 1)) {
      const size_t place = cut_slice(view, first, last, slice_);
      for (Target& target : targets) {
        target.observation = place + view.start(target.observation) - view.start(first);
      }
      return add(held_.pack(slice_.view()), targets, shape);
    }
    view.data = view.data.first(view.offset(frames));
    view.index = held_.copy({view.index.data, frames});
  }
  view.starts = held_.copy(view.starts);
  held_.keep(track.data.share());
  add(view, targets, shape);
}

void Decoding::absorb(Decoding&& other) {
  for (Job job : other.jobs_) {
    job.view += views_.size();
    job.first_target += targets_.size();
    jobs_.push_back(job);
  }
  targets_.insert(targets_.end(), other.targets_.begin(), other.targets_.end());
  views_.insert(views_.end(), other.views_.begin(), other.views_.end());
  held_.keep(std::make_shared<HeldBytes>(std::move(other.held_)));
  bytes_ += other.bytes_;
  reads_disk_ |= other.reads_disk_;
  if (other.thread_limit_ - 1 < thread_limit_ - 1) thread_limit_ = other.thread_limit_;
}

void Decoding::note(const std::shared_ptr<const Extents>& extents) {
  held_.keep(extents);
  for (const auto& extent : *extents) reads_disk_ |= extent && extent->is_on_disk();
}

// Asking for pages that are in memory costs a tenth of decoding them, so it is done only while
// there is reason to think that some are not.
void Decoding::ask_for_pages() const {
  if (!reads_disk_) return;
  const bool is_cold = MappedFile::disk_was_read_lately();
  for (const Job& job : jobs_) {
    if (!job.packed) continue;
    const TrackView track = packed_view(job.packed);
    if (!track.extent) continue;
    const std::span targets(targets_.data() + job.first_target, job.target_count);
    for (size_t first = 0, end = 1; first < targets.size(); ++end) {  // by runs of neighbours
      const size_t last = targets[end - 1].observation;
      if (end < targets.size() && targets[end].observation <= last + 1) continue;
      ask_for_extent(track, targets[std::exchange(first, end)].observation, last, is_cold);
    }
  }
}

// Reaching a frame takes a chain of cache misses: header, index, page. Each pass starts one link of
// it for all jobs, so that they overlap.
void Decoding::run(size_t first_job, size_t count, TrackReader& reader) const {
  const std::span jobs(jobs_.data() + first_job, std::min(count, job_count() - first_job));
  const auto first_of = [&](size_t i) { return targets_[jobs[i].first_target].observation; };
  TrackView tracks[kMaxJobsPerTask];
  for (const Job& job : jobs) prefetch(job.packed);
  for (size_t i = 0; i < jobs.size(); ++i) {
    tracks[i] = jobs[i].packed ? packed_view(jobs[i].packed) : views_[jobs[i].view];
    if (!tracks[i].starts.empty()) prefetch(tracks[i].starts.address(first_of(i)));
  }
  for (size_t i = 0; i < jobs.size(); ++i) prefetch_index(tracks[i], first_of(i));
  for (size_t i = 0; i < jobs.size(); ++i) {
    prefetch(tracks[i].data.data() + tracks[i].bytes_of(tracks[i].start(first_of(i))));
  }
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (i + 1 < jobs.size()) reader.expect(tracks[i + 1], first_of(i + 1));
    reader.read(tracks[i], {targets_.data() + jobs[i].first_target, jobs[i].target_count},
                jobs[i].transform);
  }
}

void Decoding::run() const {
  if (jobs_.empty()) return;
  ask_for_pages();
  const size_t count = threads(), task = count > 1 ? jobs_per_task(count) : kMaxJobsPerTask;
  std::atomic<size_t> taken = 0;
  share_work(count, [&] {
    TrackReader reader(bypasses_cache());
    for (size_t first; (first = taken.fetch_add(task)) < job_count();) run(first, task, reader);
  });
}

}  // namespace fastframes
