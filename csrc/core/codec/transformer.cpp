#include "codec/transformer.hpp"

namespace fastframes {
namespace {

// How much of a whole frame is separated into planes, or copied, at a time.
constexpr size_t kBandBytes = 12288;

// One axis of a window: which of its places take their pixels from which of the image's.
struct Axis {
  size_t whole, length;
  Id start;

  size_t source_of(size_t place) const {
    return static_cast<size_t>(
        std::clamp<Id>(start + static_cast<Id>(place), 0, static_cast<Id>(whole) - 1));
  }
  // How many of its places take theirs from before `source`.
  size_t places_before(size_t source) const {
    if (source == 0 || source == whole) return source == 0 ? 0 : length;
    return static_cast<size_t>(
        std::clamp<Id>(static_cast<Id>(source) - start, 0, static_cast<Id>(length)));
  }
  // How many places lie before the image, and how many after it. One of the two is 0.
  size_t before() const { return static_cast<size_t>(std::max<Id>(-start, 0)); }
  size_t after() const {
    return static_cast<size_t>(std::max<Id>(start + static_cast<Id>(length - whole), 0));
  }
};

}  // namespace

bool Transformer::begin(const Transform& transform, const TrackForm& track) {
  const Transform::Source& source = transform.source();
  const bool is_narrowed = track.narrowing != Narrowing::kNone && !is_video(track.narrowing);
  transform_ = &transform;
  height_ = source.height;
  width_ = source.width;
  item_size_ = is_narrowed ? 1 : source.item_size;
  type_ = transform.form().type;
  input_ = is_narrowed ? Input::kUint8 : transform.input();
  scale_ = scale_of(is_narrowed ? track.narrowing : Narrowing::kOver255);
  if (is_narrowed && !type_) type_ = Float::kFloat32;

  images_ = source.images;
  channels_ = source.channels;
  const auto [outer, count, inner] = track.shape;
  if (outer == 1 && images_ % count == 0) {  // A frame is some of the images.
    images_ /= count;
    images_per_slot_ = images_ * (transform.is_planar() ? channels_ : 1);
    return true;
  }
  if (transform.is_planar() && outer == images_ * height_ * width_ && channels_ % count == 0) {
    images_per_slot_ = channels_ /= count;  // A frame is some of the channels.
    return true;
  }
  return false;
}

void Transformer::put_frame(const Byte* frame, Writes writes, bool has_margins) {
  const size_t pixels = images_ * height_ * width_;
  if (has_margins && !separates()) return put_pixels(frame, {0, pixels}, writes);
  const size_t band = std::max<size_t>(kBandBytes / (width_ * pixel_size()), 1) * width_;
  for (size_t first = 0; first < pixels; first += band) {
    const Run run{first, std::min(band, pixels - first)};
    if (!needs(run, writes)) continue;
    const Byte* from = frame + first * pixel_size();
    if (!separates()) {
      Byte* const copy = with_margins(pixels_memory_, run.count * pixel_size());
      std::memcpy(copy, from, run.count * pixel_size());
      from = copy;
    }
    put_pixels(from, run, writes);
  }
}

// A plane of the picture must be one byte of the frame's pixels, or else one of its images.
bool Transformer::takes_strips_of(const Picture& picture) const {
  if (width_ > picture.strip_pixels) return false;
  if (picture.flags & Picture::kSideBySide) return picture.channels == pixel_size();
  return pixel_size() == 1 && picture.pixels == height_ * width_;
}

bool Transformer::needs(const Picture::Strip& strip, Writes writes) const {
  return transform_->form().height == height_ || needs(run_of(strip), writes);
}

bool Transformer::needs(Run run, Writes writes) const {
  const size_t first = run.first / width_, last = (run.first + run.count - 1) / width_;
  // A run that reaches into a second image has rows at the start of that one too.
  const size_t top = first % height_, bottom = top + (last - first);
  return std::any_of(writes.begin(), writes.end(), [&](const ReadPlan::Write& write) {
    const Axis rows{height_, transform_->form().height, write.window.top};
    const size_t from = rows.source_of(0), to = rows.source_of(rows.length - 1);
    return (from <= bottom && to >= top) || from + height_ <= bottom;
  });
}

void Transformer::put_strip(const Byte* planes, const Picture::Strip& strip, Writes writes) {
  const StripShape& shape = strip.shape;
  if (transform_->is_planar() && item_size_ == 1) {
    return put_planes({planes, shape.channels, shape.plane_step, shape.colour}, run_of(strip),
                      writes);
  }
  Byte* const pixels = with_margins(pixels_memory_, shape.pixels * shape.channels, margin());
  kernels().planes->combine(planes, shape, pixels, false);
  put_pixels(pixels, run_of(strip), writes);
}

// `pixels` are those of the run, with their channels side by side.
void Transformer::put_pixels(const Byte* pixels, Run run, Writes writes) {
  if (!separates()) return put_planes({pixels}, run, writes);
  const size_t step = item_size_ == 1 ? plane_room(run.count) : run.count * item_size_;
  Byte* const planes = with_margins(planes_memory_, channels_ * step, margin());
  if (item_size_ == 1) {
    kernels().planes->separate(pixels, nullptr, {run.count, channels_, 1, step, false}, planes);
  } else {
    kernels().split(pixels, {run.count, channels_, item_size_}, planes);
  }
  put_planes({planes, channels_, step}, run, writes);
}

void Transformer::put_planes(Planes planes, Run run, Writes writes) {
  const bool is_planar = transform_->is_planar();
  const size_t area = height_ * width_, per_image = is_planar ? transform_->source().channels : 1;
  size_t image = run.first < area ? 0 : run.first / area;
  for (run.first -= image * area;; ++image) {
    const Run part{run.first, std::min(run.count, area - run.first)};
    for (const ReadPlan::Write& write : writes) {
      put_rows(planes, part, write.slot * images_per_slot_ + image * per_image, write);
    }
    if (part.count == run.count) return;
    run = {0, run.count - part.count};
    planes.bytes += part.count * (is_planar ? item_size_ : pixel_size());
  }
}

// The run lies within one image, but may start and end within a row.
void Transformer::put_rows(const Planes& planes, Run run, size_t image,
                           const ReadPlan::Write& write) {
  const Transform::Form& form = transform_->form();
  const Axis rows{height_, form.height, write.window.top};
  const Axis columns{width_, form.width, write.window.left};
  const size_t values = transform_->is_planar() ? 1 : channels_, pixel = values * item_size_;
  const size_t end = run.first + run.count;
  const size_t first_row = static_cast<uint32_t>(run.first) / static_cast<uint32_t>(width_);
  const size_t last_row = static_cast<uint32_t>(end - 1) / static_cast<uint32_t>(width_);
  const size_t head = columns.places_before(run.first - first_row * width_);
  const size_t tail = columns.places_before(end - last_row * width_);
  const auto offset_of = [&](Id row) {
    return (row * static_cast<Id>(width_) + static_cast<Id>(columns.source_of(0) - run.first)) *
           static_cast<Id>(pixel);
  };
  const size_t edge = columns.before() + columns.after();
  WindowRows from{nullptr,
                  0,
                  0,
                  static_cast<Id>(width_ * pixel),
                  offset_of(static_cast<Id>(first_row)),
                  offset_of(static_cast<Id>(last_row)),
                  (columns.length - edge) * pixel,
                  edge * pixel,
                  columns.before() != 0,
                  pixel};
  const bool suits_kernels = from.inside >= WindowRows::kLeastInside &&
                             from.edge <= WindowRows::kMostEdge &&
                             (edge == 0 || pixel <= WindowRows::kLargestRepeated);
  // A part of a row that is repeated leaves gaps in the output.
  const auto is_outer = [&](size_t row) { return row == 0 || row + 1 == height_; };
  const bool has_gaps =
      (head != 0 && is_outer(first_row)) || (tail != columns.length && is_outer(last_row));

  const size_t stop = rows.places_before(last_row + 1);
  for (size_t y = rows.places_before(first_row), next; y < stop; y = next) {
    next = suits_kernels && !has_gaps ? stop : y + 1;
    const size_t skipped = rows.source_of(y) == first_row ? head : 0;
    const size_t first = y * columns.length + skipped;
    const size_t count = (next - 1) * columns.length - first +
                         (rows.source_of(next - 1) == last_row ? tail : columns.length);
    from.row = offset_of(rows.start + static_cast<Id>(y));
    from.start = skipped * pixel;
    for (size_t c = 0; c < planes.count; ++c) {
      const size_t green = planes.has_colour ? green_of(c, planes.count) : c;
      from.bytes = planes.bytes + c * planes.step;
      from.added = static_cast<Id>((green - c) * planes.step);
      put_values(suits_kernels ? from : spelled_out(from, count * pixel), first * values,
                 count * values, image + c, write.to);
    }
  }
}

// Part of one row that the kernels do not take, as a narrow one.
WindowRows Transformer::spelled_out(const WindowRows& row, size_t size) {
  Byte* const whole = with_margins(row_memory_, row.inside + row.edge);
  Byte* const inside = whole + (row.is_edge_first ? row.edge : 0);
  const Byte* const from = row.bytes + std::clamp(row.row, row.lowest, row.highest);
  std::memcpy(inside, from, row.inside);
  for (size_t i = 0; row.added != 0 && i < row.inside; ++i) inside[i] += (from + row.added)[i];
  for (Byte* to = inside; to-- != whole;) *to = to[row.pixel];
  for (Byte* to = inside + row.inside; to < whole + row.start + size; ++to) *to = *(to - row.pixel);
  return WindowRows::of(whole + row.start, size);
}

void Transformer::put_values(const WindowRows& rows, size_t first, size_t count, size_t image,
                             Byte* to) {
  const Transform::Form& form = transform_->form();
  const size_t per_image = form.height * form.width * (transform_->is_planar() ? 1 : channels_);
  to += (image * per_image + first) * transform_->output_item_size();
  const PixelKernels& set = *kernels().pixels;
  if (!type_) return set.copy(rows, count * item_size_, to, bypass_cache_);

  Conversion conversion = form.type ? transform_->conversion(image) : widening(scale_);
  conversion.from = input_.value_or(Input::kFloat32);
  conversion.scale = scale_;
  const size_t phase = transform_->is_planar() ? 0 : first % conversion.period;
  if (input_) return set.convert(rows, count, conversion, phase, to, bypass_cache_);
  Byte* const values = values_memory_.scratch(count * item_size_);
  Byte* const floats = with_margins(floats_memory_, count * sizeof(float));
  set.copy(rows, count * item_size_, values, false);
  transform_->to_float32(values, count, floats);
  set.convert(WindowRows::of(floats, count * sizeof(float)), count, conversion, phase, to,
              bypass_cache_);
}

}  // namespace fastframes
