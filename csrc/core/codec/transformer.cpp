#include "codec/transformer.hpp"

namespace fastframes {
namespace {

// How much is separated into planes at a time, and how much is cut.
constexpr size_t kBandBytes = 12288, kCutBytes = 4096;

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
  // How many places lie before the image, and how many do not lie after it.
  size_t first_inside() const { return static_cast<size_t>(std::max<Id>(-start, 0)); }
  size_t end_inside() const {
    return std::min(length, static_cast<size_t>(static_cast<Id>(whole) - start));
  }
};

}  // namespace

bool Transformer::begin(const Transform& transform, const TrackForm& track) {
  const Transform::Source& source = transform.source();
  const bool is_narrowed = track.narrowing != Narrowing::kNone;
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

void Transformer::put_frame(const Byte* frame, Writes writes) {
  const size_t pixels = images_ * height_ * width_;
  if (!separates()) return put_pixels(frame, {0, pixels}, writes);
  const size_t band = std::max<size_t>(kBandBytes / (width_ * pixel_size()), 1) * width_;
  for (size_t first = 0; first < pixels; first += band) {
    const Run run{first, std::min(band, pixels - first)};
    if (needs(run, writes)) put_pixels(frame + first * pixel_size(), run, writes);
  }
}

// Whether the decoder's planes are those of the output.
bool Transformer::are_planes(size_t channels, bool side_by_side) const {
  return transform_->is_planar() && item_size_ == 1 && channels_ == (side_by_side ? channels : 1);
}

bool Transformer::takes_strips_of(const Picture& picture) const {
  const bool side_by_side = picture.flags & Picture::kSideBySide;
  const bool has_same_pixels = side_by_side && picture.channels == pixel_size();
  return (has_same_pixels || are_planes(picture.channels, side_by_side)) &&
         width_ <= picture.strip_pixels;
}

Transformer::Run Transformer::run_of(const Picture::Strip& strip, size_t channel) const {
  const size_t step = strip.shape.channel_step;
  if (step == 1 && pixel_size() != 1) return {strip.start / pixel_size(), strip.shape.pixels};
  return {strip.start + channel * step, strip.shape.pixels};
}

bool Transformer::needs(const Picture::Strip& strip, Writes writes) const {
  if (transform_->form().height == height_) return true;
  for (size_t c = 0; c < (pixel_size() == 1 ? strip.shape.channels : 1); ++c) {
    if (needs(run_of(strip, c), writes)) return true;
  }
  return false;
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
  if (!are_planes(shape.channels, shape.channel_step == 1 && pixel_size() != 1)) {
    Byte* pixels = pixels_memory_.scratch(shape.pixels * shape.channels + 2 * margin()) + margin();
    kernels().planes->combine(planes, shape, pixels, false);
    return put_pixels(pixels, run_of(strip, 0), writes);
  }
  for (size_t c = 0; c < shape.channels; ++c) {
    const size_t green = shape.colour ? green_of(c, shape.channels) : c;
    const Plane plane{planes + c * shape.plane_step,
                      green == c ? nullptr : planes + green * shape.plane_step};
    put_plane(plane, channels_ == 1 ? 0 : c, run_of(strip, c), writes);
  }
}

// `pixels` are those of the run, with their channels side by side.
void Transformer::put_pixels(const Byte* pixels, Run run, Writes writes) {
  if (!separates()) return put_plane({pixels, nullptr}, 0, run, writes);
  const size_t step = item_size_ == 1 ? plane_room(run.count) : run.count * item_size_;
  Byte* const planes = planes_memory_.scratch(channels_ * step + 2 * margin()) + margin() / 64 * 64;
  if (item_size_ == 1) {
    kernels().planes->separate(pixels, nullptr, {run.count, channels_, 1, step, false}, planes);
  } else {
    kernels().split(pixels, {run.count, channels_, item_size_}, planes);
  }
  for (size_t c = 0; c < channels_; ++c) put_plane({planes + c * step, nullptr}, c, run, writes);
}

void Transformer::put_plane(Plane plane, size_t channel, Run run, Writes writes) {
  const bool is_planar = transform_->is_planar();
  const size_t area = height_ * width_, pixel = is_planar ? item_size_ : pixel_size();
  const size_t per_image = is_planar ? transform_->source().channels : 1;
  size_t image = run.first < area ? 0 : run.first / area;
  for (run.first -= image * area;; ++image) {
    const Run part{run.first, std::min(run.count, area - run.first)};
    for (const ReadPlan::Write& write : writes) {
      put_rows(plane, part, write.slot * images_per_slot_ + image * per_image + channel, write);
    }
    if (part.count == run.count) return;
    run = {0, run.count - part.count};
    plane.bytes += part.count * pixel;
    if (plane.added) plane.added += part.count * pixel;
  }
}

// The run lies within one image. It may start and end within a row: that row is cut whole, and
// only the part that came from the run is put.
void Transformer::put_rows(Plane plane, Run run, size_t image, const ReadPlan::Write& write) {
  const Transform::Form& form = transform_->form();
  const Axis rows{height_, form.height, write.window.top};
  const Axis columns{width_, form.width, write.window.left};
  const size_t values = transform_->is_planar() ? 1 : channels_, pixel = values * item_size_;
  const RowCut cut{pixel, columns.first_inside(), columns.end_inside() - columns.first_inside(),
                   columns.length - columns.end_inside()};
  const size_t row_size = columns.length * pixel, end = run.first + run.count;
  const size_t first_row = run.first / width_, last_row = (end - 1) / width_;
  const size_t head = columns.places_before(run.first - first_row * width_);
  const size_t tail = columns.places_before(end - last_row * width_);

  // A part of a row that is repeated leaves gaps in the output.
  const bool has_gaps = (head != 0 && first_row == 0) || (head != 0 && first_row + 1 == height_) ||
                        (tail != columns.length && (last_row == 0 || last_row + 1 == height_));
  const size_t most = has_gaps || row_size > kCutBytes ? 1 : kCutBytes / row_size;
  Byte* const memory = rows_memory_.scratch(std::max(row_size, kCutBytes) + kPadding);
  const size_t stop = rows.places_before(last_row + 1);
  for (size_t y = rows.places_before(first_row), next; y < stop; y = next) {
    next = std::min(y + most, stop);
    for (size_t at = y, until; at < next; at = until) {
      const bool is_inside = at >= rows.first_inside() && at < rows.end_inside();
      until = std::min(next, is_inside                  ? rows.end_inside()
                             : at < rows.first_inside() ? rows.first_inside()
                                                        : next);
      const auto offset = static_cast<std::ptrdiff_t>(
          (rows.source_of(at) * width_ + columns.source_of(0) - run.first) * pixel);
      kernels().pixels->cut(plane.bytes + offset, plane.added ? plane.added + offset : nullptr,
                            is_inside ? width_ * pixel : 0, until - at, cut,
                            memory + (at - y) * row_size);
    }
    const size_t skipped = rows.source_of(y) == first_row ? head : 0;
    const size_t reached = (next - y - 1) * columns.length +
                           (rows.source_of(next - 1) == last_row ? tail : columns.length);
    put_values(memory + skipped * pixel, (y * columns.length + skipped) * values,
               (reached - skipped) * values, image, write.to);
  }
}

void Transformer::put_values(const Byte* values, size_t first, size_t count, size_t image,
                             Byte* observation) {
  const Transform::Form& form = transform_->form();
  const size_t per_image = form.height * form.width * (transform_->is_planar() ? 1 : channels_);
  Byte* const to = observation + (image * per_image + first) * transform_->output_item_size();
  const PixelKernels& set = *kernels().pixels;
  if (!type_) return set.copy_out(values, count * item_size_, to, bypass_cache_);

  Conversion conversion = form.type ? transform_->conversion(image) : widening(scale_);
  conversion.from = input_.value_or(Input::kFloat32);
  conversion.scale = scale_;
  if (!input_) {
    Byte* floats = floats_memory_.scratch(count * sizeof(float) + kPadding);
    transform_->to_float32(values, count, floats);
    values = floats;
  }
  const size_t phase = transform_->is_planar() ? 0 : first % conversion.period;
  set.convert(values, count, conversion, phase, to, bypass_cache_);
}

}  // namespace fastframes
