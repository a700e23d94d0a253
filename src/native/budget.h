#pragma once

#include <cstddef>

namespace millrace {

/// The memory that all connections together hold beyond their fixed size. It outlives every Charge made against it.
struct Budget {
  size_t usedBytes = 0;
};

/// One owner's part of the Budget, given back on destruction.
class Charge {
 public:
  explicit Charge(Budget& budget) : budget_(budget) {}
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() { set(0); }

  [[nodiscard]] size_t bytes() const { return bytes_; }

  void set(size_t bytes) {
    budget_.usedBytes += bytes - bytes_;
    bytes_ = bytes;
  }

 private:
  Budget& budget_;
  size_t bytes_ = 0;
};

}  // namespace millrace
