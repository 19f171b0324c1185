#include "clients/cli/outputs/paced_writer.h"

#include <chrono>
#include <utility>

namespace zooparity::cli {

PacedWriter::PacedWriter(std::function<void()> write)
    : write_(std::move(write)), thread_(std::bind_front(&PacedWriter::Work, this)) {}

void PacedWriter::Request() {
  const std::lock_guard lock(mutex_);
  requested_ = true;
  changed_.notify_all();
}

void PacedWriter::Work(const std::stop_token& stop) {
  constexpr int kRestPerWrite = 9;
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return requested_; }) && !stop.stop_requested()) {
    requested_ = false;
    lock.unlock();
    const auto began = std::chrono::steady_clock::now();
    write_();
    const auto took = std::chrono::steady_clock::now() - began;
    lock.lock();
    changed_.wait_for(lock, stop, kRestPerWrite * took, [] { return false; });
  }
}

}  // namespace zooparity::cli
