#pragma once

#include <uv.h>

namespace millrace {

/// Owns a libuv handle. Destruction stops it at once; its memory is freed later, when libuv is done with it.
template <typename T>
class UvHandle {
 public:
  /// `init` is libuv's initialiser for T, which takes `arguments` after the handle. `owner` is there for callbacks.
  template <typename Init, typename... Arguments>
  UvHandle(void* owner, Init init, uv_loop_t* loop, Arguments... arguments) : handle_(new T{}) {
    if (init(loop, handle_, arguments...) == 0) {
      handle_->data = owner;
    } else {
      delete handle_;
      handle_ = nullptr;
    }
  }

  UvHandle(const UvHandle&) = delete;
  UvHandle& operator=(const UvHandle&) = delete;
  ~UvHandle() { close(); }

  /// Null if the handle could not be initialised, which only happens to a poll.
  [[nodiscard]] T* get() const { return handle_; }

  /// Lets the loop end while this handle is active.
  void unref() { uv_unref(reinterpret_cast<uv_handle_t*>(handle_)); }

  void close() {
    if (handle_ == nullptr) return;
    uv_close(reinterpret_cast<uv_handle_t*>(handle_), [](uv_handle_t* closed) { delete reinterpret_cast<T*>(closed); });
    handle_ = nullptr;
  }

 private:
  T* handle_;
};

}  // namespace millrace
