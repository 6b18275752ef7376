// Two choices are made here. Now and then the families of records compete on one frame. Within the
// winner, each frame becomes a key or a link.
#include "codec/frame_encoder.hpp"

namespace fastframes {
namespace {

constexpr size_t kMaxFramesPerKey = 48;

// Among changes, a new key is due once the links since the last are this many times its size. Keys
// thus take a fixed share of the memory, and reaching a frame a fixed multiple of a key's work.
constexpr size_t kDeltaBytesPerKeyByte = 5;

// Where keys of changes are frequent, their kinds are compared for one frame in this many. The
// others repeat the last kind. Long matches win only by far, so they wait as long as families do.
constexpr size_t kFramesPerKeyContest = 8;

// The families compete for one frame in this many, and after a sudden change. While changes save
// little, they compete as often as keys do.
constexpr size_t kFramesPerFamilyContest = 32;

// Frames up to this size compete whole, and larger ones by samples.
constexpr size_t kLargestTriedWhole = size_t{48} << 10;

// What a frame costs in the long run: a key, or a link and its share of a key.
size_t running_cost(size_t key, size_t link) {
  return std::min(key, link + std::max(link / 4, key / kMaxFramesPerKey));
}

// The largest link of changes that is taken in place of this key. A delta decodes faster than most
// keys, above all than LZ4's own, so it wins a near tie. But it has to be walked, which long
// matches are too quick to repay.
size_t longest_link(const RecordHeader& key) {
  if (Lz4Key::is_long(key)) return key.count - key.count / 4;
  return key.count + key.count / (key.tag == Tag::kLz4 ? 2 : 8);
}

bool is_noise(const TrackView& track, size_t frame) {
  return !track.has_link(frame) && track.key(frame).count == track.frame_size();
}

}  // namespace

struct FrameEncoder::Job {
  TrackView track;  // Its bytes move when the first record is appended.
  const TrackStyle& style;
  const Byte* frame;
  const Byte* previous;  // null for a track's first frame
  size_t size = track.frame_size();
  size_t number = track.index.size();

  // Of the frames before. Only where there are any.
  size_t last = previous ? track.key_at_or_before(number - 1) : 0;
  RecordHeader last_key = previous ? track.key(last) : RecordHeader{};
  size_t links = number - last - 1;
  size_t link_bytes = previous ? track.data.size() - track.offset(last + 1) : 0;

  bool is_first_move() const { return number == track.shape.count; }
  bool follows(Family family) const { return previous && family_of(last_key.tag) == family; }
  // Of a frame's link or, if it has none, its key.
  size_t bytes_needed(size_t at) const {
    return track.has_link(at) ? track.link(at).size() : track.key(at).count;
  }

  // Whether the last frame needed far more than the key before it and than its neighbour.
  bool follows_surprise() const {
    if (number < 2 || bytes_needed(number - 1) < size / 8) return false;
    const size_t key = track.key_at_or_before(number - 2);
    return 2 * bytes_needed(number - 1) >
           3 * std::max(track.key(key).count, bytes_needed(number - 2));
  }
};

void FrameEncoder::append(Track& track, const TrackStyle& style, const Byte* frame,
                          const Byte* previous) {
  if (track.plain) return track.data.append(frame, track.frame_size());
  const size_t offset = track.data.size();
  keys_.reset();
  link_.reset();
  predicted_key_.picture.reset();
  predicted_link_.picture.reset();
  try {
    const Job job{track.view(), style, frame, track.index.empty() ? nullptr : previous};
    track.index.push_back(static_cast<uint32_t>(offset) | append_records(job, track.data));
  } catch (...) {
    track.data.truncate(offset);
    throw;
  }
}

// Like the two families' functions, this returns the flags for the frame's index entry.
uint32_t FrameEncoder::append_records(const Job& job, ByteVector& data) {
  const size_t offset = data.size();
  uint32_t flags = TrackView::kKey;
  if (job.style.codec == Codec::kLz4) {
    append_key(data, Lz4Key::encode(job.frame, job.size, lz4_memory_));
  } else if (choose_family(job) == Family::kPredicted) {
    flags = append_predicted(job, data);
  } else {
    flags = append_changes(job, data);
  }
  if (data.size() - offset <= job.size + 1) return flags;
  data.truncate(offset);
  append_key(data, RawKey::encode(job.frame, job.size));
  return TrackView::kKey;
}

Family FrameEncoder::choose_family(const Job& job) {
  const Family current = job.follows(Family::kPredicted) ? Family::kPredicted : Family::kChanges;
  const bool saves_little =
      job.follows(Family::kChanges) && 3 * job.bytes_needed(job.number - 1) > job.size;
  const size_t period = saves_little ? kFramesPerKeyContest : kFramesPerFamilyContest;
  if (job.number % period != 0 && !job.is_first_move() && !job.follows_surprise()) {
    return current;
  }
  if (!PredictedEncoder::serves(job.style.picture)) return current;

  const auto estimate = predicted_.estimate(job.style.picture, job.size, job.frame, job.previous);
  const size_t predicted = running_cost(estimate.key, estimate.link);
  if (predicted > job.size - job.size / 8) return Family::kChanges;  // A raw key reads faster.
  // Games end here, without the work of trying their keys.
  if (job.follows(Family::kChanges) && estimate.key > 2 * job.last_key.count) return current;
  // Changing the family takes a key, so the present one wins a near tie.
  const size_t changes = job.size > kLargestTriedWhole ? sampled_cost_as_changes(job)
                                                       : cost_as_changes(job, estimate.key);
  const size_t limit = (current == Family::kPredicted ? 18 : 15) * changes / 16;
  if (predicted >= limit) return Family::kChanges;
  if (job.size > kLargestTriedWhole || 2 * predicted + job.size / 16 < limit)
    return Family::kPredicted;

  // The estimate easily misses the few places where a game's frame has changed.
  const auto exact = [&](const Byte* previous) {
    PredictedTrial& trial = previous ? predicted_link_ : predicted_key_;
    trial.record.truncate(0);
    predicted_.append(trial.record, estimate.picture, job.size, job.frame, previous, 1);
    trial.picture = estimate.picture;
    return trial.record.size();
  };
  const size_t link = job.previous ? exact(job.previous) : job.size;
  const bool wins =
      running_cost(job.size, link) < limit || running_cost(exact(nullptr), link) < limit;
  return wins ? Family::kPredicted : Family::kChanges;
}

// Environments that reset together hold their first two contests in one add. So there, keys that
// are bound to lose to the predicted one are not made, and count as raw. Frames that shrink well
// are exempt: their keys are quick to make, and their contests are often close.
size_t FrameEncoder::cost_as_changes(const Job& job, size_t predicted_key) {
  const auto keys_look_large = [&] {
    const FrameSize size = job.track.frame();
    return EdgesKey::least_size(Tag::kEdges, job.frame, size) > predicted_key + predicted_key / 4 &&
           (size.row == 0 || EdgesKey::least_size(Tag::kEdgesDown, job.frame, size) >
                                 predicted_key + predicted_key / 4) &&
           !Lz4Key::hastily_fits(job.frame, job.size, predicted_key + predicted_key / 2,
                                 lz4_memory_);
  };
  const bool have_lost = job.is_first_move() && job.follows(Family::kPredicted);
  const bool skips_keys =
      3 * predicted_key > job.size && (job.previous ? have_lost : keys_look_large());
  return running_cost(skips_keys ? job.size : keys_of(job).best(false).body.size(),
                      job.previous ? link_of(job).size : job.size);
}

// Of a large frame, only some bands of rows are tried.
size_t FrameEncoder::sampled_cost_as_changes(const Job& job) {
  constexpr size_t kBands = 8, kBandBytes = 3072;
  const size_t row = job.track.row_size > kBandBytes / 2 ? 0 : job.track.row_size;
  const size_t band = row ? kBandBytes / row * row : kBandBytes, size = kBands * band;
  Byte* const frame = bands_memory_.scratch(2 * size);
  Byte* const previous = frame + size;
  for (size_t i = 0; i < kBands; ++i) {
    const size_t start = (job.size - band) / (2 * kBands) * (2 * i + 1);
    std::memcpy(frame + i * band, job.frame + start, band);
    if (job.previous) std::memcpy(previous + i * band, job.previous + start, band);
  }
  const size_t link = job.previous ? make_link(previous, frame, size).size : size;
  return running_cost(make_keys(frame, {size, row}).best(false).body.size(), link) * job.size /
         size;
}

// A link has to be walked to reach the frames after it. So it must save a ninth of a key, and a key
// is due once it would add little: what it costs beyond a link is a small share of the links since
// the last. A stack is read as several frames in a row, which makes walking cheaper.
uint32_t FrameEncoder::append_predicted(const Job& job, ByteVector& data) {
  const auto pays = [](size_t link, size_t key) { return 9 * link < 8 * key; };
  const Picture picture =
      job.follows(Family::kPredicted) ? PredictedKey::picture(job.last_key) : job.style.picture;
  if (job.follows(Family::kPredicted) && job.links + 1 < kMaxFramesPerKey) {
    const size_t key = job.last_key.count, start = data.size();
    const size_t mean = job.link_bytes / std::max<size_t>(job.links, 1);
    const size_t halves = 5 + std::min<size_t>(job.track.shape.count, 4);
    const bool is_due = job.links != 0 && 2 * job.link_bytes + mean + halves * mean >= halves * key;
    const auto looks_good = [&] {
      const auto estimate = predicted_.estimate(picture, job.size, job.frame, job.previous);
      return pays(estimate.link, estimate.key);
    };
    // After a link that paid, the next most likely does too.
    if (!is_due && (job.links != 0 || looks_good())) {
      append_strips(job, picture, job.previous, data);
      if (job.links == 0 || pays(data.size() - start, key) || looks_good())
        return TrackView::kLinked;
      data.truncate(start);
    }
  }
  // Whether the colour transform pays hardly changes, so it is tried anew only now and then.
  const bool keeps = job.follows(Family::kPredicted) && job.last / 16 == job.number / 16;
  const Picture chosen =
      keeps ? picture
            : predicted_.estimate(job.style.picture, job.size, job.frame, nullptr).picture;
  append_strips(job, chosen, nullptr, data);
  return TrackView::kKey;
}

void FrameEncoder::append_strips(const Job& job, const Picture& picture, const Byte* previous,
                                 ByteVector& data) {
  const PredictedTrial& trial = previous ? predicted_link_ : predicted_key_;
  if (trial.picture && std::memcmp(&*trial.picture, &picture, sizeof picture) == 0) {
    return data.append(trial.record.data(), trial.record.size());
  }
  predicted_.append(data, picture, job.size, job.frame, previous, threads);
}

uint32_t FrameEncoder::append_changes(const Job& job, ByteVector& data) {
  const size_t period =
      Lz4Key::is_long(job.last_key) ? kFramesPerFamilyContest : kFramesPerKeyContest;
  const bool contest = job.number % period == 0;
  if (!job.follows(Family::kChanges)) {
    append_key(data, choose_key(job, true));
    return TrackView::kKey;
  }
  if (!contest && job.number >= 2 && is_noise(job.track, job.number - 1) &&
      is_noise(job.track, job.number - 2)) {
    append_key(data, RawKey::encode(job.frame, job.size));
    return TrackView::kKey;
  }

  const Link& link = link_of(job);
  const size_t last_size = job.last_key.count;
  const bool is_due = job.links + 1 >= kMaxFramesPerKey ||
                      (job.link_bytes != 0 && job.link_bytes >= kDeltaBytesPerKeyByte * last_size);
  uint32_t flags = TrackView::kLinked;
  if (is_due || link.size > std::min(last_size, longest_link(job.last_key))) {
    const KeyDraft key = is_due || contest || last_size == job.size
                             ? choose_key(job, 4 * link.size < last_size)
                             : key_like_last(job);
    const size_t bytes = key.body.size();
    if (link.size >= job.size || link.size > longest_link({key.tag, bytes, key.body.data()})) {
      flags = TrackView::kKey;
    } else if (is_due) {
      flags = bytes + link.size < job.size ? TrackView::kKey | TrackView::kLinked : TrackView::kKey;
    }
    if (flags & TrackView::kKey) append_key(data, key);
  }
  if (flags & TrackView::kLinked) {
    if (link.runs.count != 0) RunsLink::append(data, link.runs);
    DeltaLink::append(data, link.delta);
  }
  return flags;
}

FrameEncoder::Link FrameEncoder::make_link(const Byte* previous, const Byte* frame, size_t size) {
  const DeltaBuilder delta = DeltaLink::encode(previous, frame, size, link_memory_);
  runs_memory_.truncate(0);
  const size_t count = find_runs(previous, frame, size, delta, runs_memory_);
  if (count == 0) return {DeltaLink::size(delta), {}, delta};
  const Runs runs{count, runs_memory_.data()};
  DeltaBuilder rest = DeltaLink::empty(size, rest_memory_);
  subtract_runs(delta, runs, rest);
  return {RunsLink::size(runs) + DeltaLink::size(rest), runs, rest};
}

KeyDraft FrameEncoder::make_key(Tag tag, const Byte* frame, FrameSize size) {
  if (tag == Tag::kLz4) return Lz4Key::encode(frame, size.bytes, lz4_memory_);
  return EdgesKey::encode(tag == Tag::kEdgesDown ? tag : Tag::kEdges, frame, size, edges_memory_);
}

KeyDraft FrameEncoder::make_long_key(const Job& job, size_t limit) {
  const Picture& picture = job.style.picture;
  const size_t pixel_size = picture.flags & Picture::kSideBySide ? picture.channels : 1;
  return Lz4Key::encode_long(job.frame, job.size, pixel_size, limit, long_memory_);
}

KeyDraft FrameEncoder::key_like_last(const Job& job) {
  if (Lz4Key::is_long(job.last_key)) {
    const KeyDraft key = make_long_key(job, job.size / 2);
    if (key.tag == Tag::kLz4) return key;
  }
  if (keys_ && job.last_key.tag == Tag::kLz4) return keys_->lz4;
  return make_key(job.last_key.tag, job.frame, job.track.frame());
}

// Edges of over twice the size of LZ4 are never chosen, so they need not be made.
FrameEncoder::Keys FrameEncoder::make_keys(const Byte* frame, FrameSize size) {
  Keys keys{make_key(Tag::kLz4, frame, size), RawKey::encode(frame, size.bytes)};
  for (const Tag tag : {Tag::kEdges, Tag::kEdgesDown}) {
    if (tag == Tag::kEdgesDown && size.row == 0) break;
    const size_t useful = std::min(keys.edges.body.size(), 2 * keys.lz4.body.size());
    if (EdgesKey::least_size(tag, frame, size) > useful) continue;
    const KeyDraft edges = make_key(tag, frame, size);
    if (edges.body.size() < keys.edges.body.size()) keys.edges = edges;
  }
  return keys;
}

const FrameEncoder::Keys& FrameEncoder::keys_of(const Job& job) {
  return keys_ ? *keys_ : keys_.emplace(make_keys(job.frame, job.track.frame()));
}

const FrameEncoder::Link& FrameEncoder::link_of(const Job& job) {
  return link_ ? *link_ : link_.emplace(make_link(job.previous, job.frame, job.size));
}

// Edges decode several times faster than LZ4, which has to be much smaller to win: the more so
// where the key is one of few, and adds little to the memory either way.
KeyDraft FrameEncoder::Keys::best(bool is_rare) const {
  const bool is_near = 4 * edges.body.size() <= (is_rare ? 8 : 5) * lz4.body.size();
  return edges.tag != Tag::kBare && is_near ? edges : lz4;
}

// Where LZ4 is far ahead of edges on a screen of bytes, that is most likely made of tiles. Long
// matches then have to be as small as LZ4's own, but once they have won, they keep a near tie.
KeyDraft FrameEncoder::choose_key(const Job& job, bool is_rare) {
  const Keys& keys = keys_of(job);
  const Picture& picture = job.style.picture;
  const size_t bytes = keys.lz4.body.size();
  if (keys.edges.body.size() > 2 * bytes &&
      (picture.channels == 1 || picture.flags & Picture::kColour)) {
    const KeyDraft key =
        make_long_key(job, bytes + (Lz4Key::is_long(job.last_key) ? bytes / 4 : 0));
    if (key.tag == Tag::kLz4) return key;
  }
  return keys.best(is_rare);
}

}  // namespace fastframes
