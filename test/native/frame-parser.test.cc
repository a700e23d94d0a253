#include "parse-frames.h"

namespace millrace {
namespace {

void checkFrames(const Buffer& stream, const Parsed& expected, uint32_t limit = 1024) {
  forEverySplit(stream, [&](const Pieces& pieces) { check(parseFrames(pieces, limit) == expected); });
}

const Test rfcExample("unmasks the example of RFC 6455", [] {
  checkFrames(hex("81 85 37 fa 21 3d 7f 9f 4d 51 58"), {{{Opcode::Text, hex("48 65 6c 6c 6f")}}});
});

const Test fragments("joins fragments around control frames, and passes over pongs", [] {
  const Buffer stream = join({clientFrame(0x01, hex("61 e2 82")), clientFrame(0x89, hex("01 02")),
                              clientFrame(0x00, {}), clientFrame(0x8a, hex("03")), clientFrame(0x80, hex("ac")),
                              clientFrame(0x82, {}), clientFrame(0x88, hex("03 e9 6f 6b"))});
  const Buffer text = hex("61 e2 82 ac");
  checkFrames(stream, {{{Opcode::Ping, hex("01 02")}, {Opcode::Text, text}, {Opcode::Binary, {}}}, 1001});
});

const Test lengths("reads each width of length", [] {
  for (const size_t size : {125, 126, 65535, 65536}) {
    Buffer payload(size);
    for (size_t at = 0; at < size; at++) payload[at] = at % 251;
    const Buffer frame = clientFrame(0x82, payload);
    for (const size_t piece : {1, 3, 7, 13, 4096, 70000}) {
      check(parseFrames(piecesOf(frame, piece), 70000) == Parsed{{{Opcode::Binary, payload}}});
    }
  }
});

const Test badFrames("refuses each frame that the RFC forbids", [] {
  for (const uint8_t first : {0xc2, 0xa2, 0x92, 0x83, 0x87, 0x8b, 0x8f, 0x09, 0x08, 0x80, 0x00}) {
    checkFrames(clientFrame(first, hex("03 e8")), {.fault = Fault::BadFrame});
  }
  checkFrames(hex("82 01"), {.fault = Fault::BadFrame});
  checkFrames(hex("89 fe 00 7e 00 00 00 00"), {.fault = Fault::BadFrame});
  checkFrames(join({clientFrame(0x02, {}), clientFrame(0x82, {})}), {.fault = Fault::BadFrame});
});

const Test closes("takes only the close frames that a peer may send", [] {
  const auto closeWith = [](int code) { return clientFrame(0x88, {uint8_t(code >> 8), uint8_t(code)}); };
  for (const int code : {1000, 1003, 1007, 1014, 3000, 4999}) checkFrames(closeWith(code), {.closeCode = code});
  for (const int code : {0, 999, 1004, 1006, 1015, 2999, 5000})
    checkFrames(closeWith(code), {.fault = Fault::BadFrame});
  checkFrames(clientFrame(0x88, {}), {.closeCode = 0});
  checkFrames(clientFrame(0x88, hex("03")), {.fault = Fault::BadFrame});
  checkFrames(clientFrame(0x88, hex("03 e8 c3")), {.fault = Fault::BadUtf8});
});

const Test badText("refuses bad text without waiting for its end, and text that ends inside a character", [] {
  checkFrames(clientFrame(0x01, hex("61 ed a0")), {.fault = Fault::BadUtf8});
  checkFrames(clientFrame(0x81, hex("61 e2 82")), {.fault = Fault::BadUtf8});
});

const Test messageLimit("refuses a message past the limit by its header, counting empty fragments", [] {
  checkFrames(clientFrame(0x82, Buffer(10)), {{{Opcode::Binary, Buffer(10)}}}, 16);
  checkFrames(hex("82 8b 00 00 00 00"), {.fault = Fault::BatchTooLarge}, 16);
  checkFrames(hex("82 ff ff ff ff ff ff ff ff ff 00 00 00 00"), {.fault = Fault::BatchTooLarge});
  checkFrames(hex("82 ff 00 00 00 01 00 00 00 01 00 00 00 00"), {.fault = Fault::BatchTooLarge});
  const Buffer more = clientFrame(0x00, {});
  checkFrames(join({clientFrame(0x02, {}), more, more}), {.fault = Fault::BatchTooLarge}, 16);
});

}  // namespace
}  // namespace millrace
