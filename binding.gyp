{
  "targets": [
    {
      "target_name": "millrace",
      "sources": [
        "src/native/arena.cc",
        "src/native/audiences.cc",
        "src/native/backlog.cc",
        "src/native/binding.cc",
        "src/native/commands.cc",
        "src/native/connection.cc",
        "src/native/deflate.cc",
        "src/native/fan-out.cc",
        "src/native/flush-scheduler.cc",
        "src/native/frame-parser.cc",
        "src/native/hosted-transport.cc",
        "src/native/hub.cc",
        "src/native/inbox.cc",
        "src/native/message-splitter.cc",
        "src/native/openssl.cc",
        "src/native/outbox.cc",
        "src/native/poll-set.cc",
        "src/native/read-scheduler.cc",
        "src/native/route-cache.cc",
        "src/native/socket-transport.cc",
        "src/native/tls-binding.cc",
        "src/native/tls-context.cc",
        "src/native/tls-session.cc",
        "src/native/tls-transport.cc",
        "src/native/utf8.cc",
        "src/native/value-scanner.cc",
        "src/native/zlib-streams.cc"
      ],
      "include_dirs": ["<!(node -p \"require('node-addon-api').include_dir\")"],
      "defines": ["NAPI_VERSION=8", "NODE_ADDON_API_DISABLE_CPP_EXCEPTIONS", "NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS"],
      "cflags_cc": ["-std=c++20", "-O3", "-flto", "-fvisibility=hidden", "-Wall", "-Wextra"],
      "ldflags": ["-O3", "-flto=auto"],
      "xcode_settings": {
        "CLANG_CXX_LANGUAGE_STANDARD": "c++20",
        "GCC_SYMBOLS_PRIVATE_EXTERN": "YES",
        "LLVM_LTO": "YES",
        "MACOSX_DEPLOYMENT_TARGET": "11.0"
      }
    }
  ]
}
