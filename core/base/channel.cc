#include "core/base/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <string>

#include "core/base/names.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

// A frame is its length, which the descriptors travel with, and then the message.
using FrameLength = uint32_t;
constexpr FrameLength kLargestFrame = 1U << 30;
constexpr size_t kMostDescriptors = 32;

struct alignas(cmsghdr) ControlBuffer {
  std::array<char, CMSG_SPACE(kMostDescriptors * sizeof(int))> bytes{};
};

absl::Status Closed() { return absl::UnavailableError("the other process closed its channel"); }

absl::Status SendAll(int socket, std::span<char> bytes, std::span<const int> fds) {
  ControlBuffer control;
  while (!bytes.empty()) {
    iovec part{bytes.data(), bytes.size()};
    msghdr header{.msg_iov = &part, .msg_iovlen = 1};
    if (!fds.empty()) {
      header.msg_control = control.bytes.data();
      header.msg_controllen = CMSG_SPACE(fds.size_bytes());
      cmsghdr* rights = CMSG_FIRSTHDR(&header);
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      rights->cmsg_len = CMSG_LEN(fds.size_bytes());
      std::memcpy(CMSG_DATA(rights), fds.data(), fds.size_bytes());
    }
    const ssize_t sent = sendmsg(socket, &header, MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent < 0) return Closed();
    bytes = bytes.subspan(sent);
    fds = {};
  }
  return absl::OkStatus();
}

absl::Status ReceiveAll(int socket, std::span<char> bytes, std::vector<Descriptor>& fds) {
  while (!bytes.empty()) {
    ControlBuffer control;
    iovec part{bytes.data(), bytes.size()};
    msghdr header{.msg_iov = &part,
                  .msg_iovlen = 1,
                  .msg_control = control.bytes.data(),
                  .msg_controllen = control.bytes.size()};
    const ssize_t received = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
    if (received < 0 && errno == EINTR) continue;
    if (received <= 0) return Closed();
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&header); rights != nullptr) {
      std::vector<int> passed((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int));
      std::memcpy(passed.data(), CMSG_DATA(rights), passed.size() * sizeof(int));
      for (int fd : passed) fds.emplace_back(fd);
    }
    bytes = bytes.subspan(received);
  }
  return absl::OkStatus();
}

std::span<char> BytesOf(FrameLength& length) {
  return {reinterpret_cast<char*>(&length), sizeof length};
}

}  // namespace

absl::Status Channel::Send(const google::protobuf::MessageLite& message, std::span<const int> fds) {
  std::string bytes = message.SerializeAsString();
  if (bytes.size() > kLargestFrame || fds.size() > kMostDescriptors) {
    return absl::ResourceExhaustedError("a message between processes is too large");
  }
  FrameLength length = bytes.size();
  RETURN_IF_ERROR(SendAll(socket_.get(), BytesOf(length), fds));
  return SendAll(socket_.get(), bytes, {});
}

absl::StatusOr<std::vector<Descriptor>> Channel::Receive(google::protobuf::MessageLite& message) {
  std::vector<Descriptor> fds;
  FrameLength length = 0;
  RETURN_IF_ERROR(ReceiveAll(socket_.get(), BytesOf(length), fds));
  if (length > kLargestFrame) return absl::DataLossError("the other process sent garbage");
  std::string bytes(length, '\0');
  RETURN_IF_ERROR(ReceiveAll(socket_.get(), bytes, fds));
  if (!message.ParseFromString(bytes)) return absl::DataLossError("the other process sent garbage");
  return fds;
}

bool Channel::WaitReadable(std::chrono::milliseconds patience) const {
  pollfd waiter{.fd = socket_.get(), .events = POLLIN};
  return poll(&waiter, 1, static_cast<int>(patience.count())) > 0;
}

absl::Status Channel::Answer(const absl::StatusOr<wire::Reply>& result) {
  if (result.ok()) return Send(*result);
  wire::Reply reply;
  reply.set_code(static_cast<int>(result.status().code()));
  reply.set_message(Printable(result.status().message()));
  return Send(reply);
}

}  // namespace zooparity
