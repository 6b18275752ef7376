// From RGB back to planes that give it. No caller has to say that a frame came from a video, and
// planes are kept only once their RGB has been compared with the frame's.
#pragma once

#include "codec/video_planes.hpp"
#include "support/byte_vector.hpp"

namespace fastframes {

// A quick look at a few places. It is false for a frame of hardly any colours.
bool looks_like_video(VideoShape shape, Narrowing video, const Byte* rgb);

// False if there are none, or if finding them takes too long. Where a colour was cut to a byte,
// they need not be the video's own.
bool find_planes(VideoShape shape, Narrowing video, const Byte* rgb, Byte* planes,
                 ByteVector& memory);

bool planes_make(VideoShape shape, Narrowing video, const Byte* planes, const Byte* rgb,
                 ByteVector& memory);

}  // namespace fastframes
