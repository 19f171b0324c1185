#include "server/fleet/work_queue.h"

#include <nats/nats.h>

#include <memory>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "server/fleet/jetstream.h"

namespace zooparity::fleet {
namespace {

constexpr const char* kStream = "ZOOPARITY";
constexpr const char* kTasks = "zooparity.tasks.";

int64_t Nanoseconds(std::chrono::duration<double> duration) {
  return std::chrono::duration_cast<std::chrono::nanoseconds>(duration).count();
}

}  // namespace

absl::Status WorkQueue::Create() const {
  jsStreamConfig stream;
  jsStreamConfig_Init(&stream);
  stream.Retention = js_WorkQueuePolicy;
  // For the tasks of cancelled runs, in a lane that is never used again.
  stream.Duplicates = stream.MaxAge = Nanoseconds(std::chrono::days(1));
  return AddStream(nats_, kStream, absl::StrCat(kTasks, "*").c_str(), stream);
}

absl::Status WorkQueue::OpenLane(const std::string& lane,
                                 std::chrono::duration<double> lease) const {
  const std::string subject = kTasks + lane;
  jsConsumerConfig consumer;
  jsConsumerConfig_Init(&consumer);
  consumer.Durable = lane.c_str();
  consumer.FilterSubject = subject.c_str();
  consumer.AckPolicy = js_AckExplicit;
  consumer.AckWait = Nanoseconds(lease);
  consumer.InactiveThreshold = Nanoseconds(std::chrono::days(1));
  return WithJetStream(nats_, [&](jsCtx* context) {
    return js_AddConsumer(nullptr, context, kStream, &consumer, nullptr, nullptr);
  });
}

// NATS remembers an id even if its message is gone, as when it lost its files and an agent then
// acknowledged a number that had gone to another task. Such a task goes in again under the next id.
absl::Status WorkQueue::Put(const std::string& lane, const Task& task) const {
  const std::string subject = kTasks + lane, bytes = task.SerializeAsString();
  return WithJetStream(nats_, [&](jsCtx* context) {
    for (int copy = 0;; ++copy) {
      const std::string id = absl::StrCat(task.id(), "/", copy);
      jsPubOptions options;
      jsPubOptions_Init(&options);
      options.MsgId = id.c_str();
      jsPubAck* receipt = nullptr;
      natsMsg* earlier = nullptr;
      natsStatus status = js_Publish(&receipt, context, subject.c_str(), bytes.data(),
                                     static_cast<int>(bytes.size()), &options, nullptr);
      if (status == NATS_OK && receipt->Duplicate)
        status = js_GetMsg(&earlier, context, kStream, receipt->Sequence, nullptr, nullptr);
      natsMsg_Destroy(earlier);
      jsPubAck_Destroy(receipt);
      if (status != NATS_NOT_FOUND) return status;
    }
  });
}

// The library's own fetch waits out its time on an empty lane, which would hold up the other lanes.
std::optional<WorkQueue::Lease> WorkQueue::Take(const std::string& lane) const {
  const Nats::Connection connection = nats_.connection();
  natsInbox* inbox = nullptr;
  natsSubscription* subscription = nullptr;
  natsMsg* message = nullptr;
  jsMsgMetaData* about = nullptr;
  const absl::Cleanup destroy = [&] {
    jsMsgMetaData_Destroy(about);
    natsMsg_Destroy(message);
    natsSubscription_Destroy(subscription);
    natsInbox_Destroy(inbox);
  };
  const std::string next = absl::StrCat("$JS.API.CONSUMER.MSG.NEXT.", kStream, ".", lane);
  Lease lease;
  // An empty lane answers with a status, which has no metadata.
  if (!nats_.is_connected() || natsInbox_Create(&inbox) != NATS_OK ||
      natsConnection_SubscribeSync(&subscription, connection.get(), inbox) != NATS_OK ||
      natsConnection_PublishRequestString(connection.get(), next.c_str(), inbox,
                                          R"({"batch":1,"no_wait":true})") != NATS_OK ||
      natsSubscription_NextMsg(&message, subscription, kJetStreamPatienceMilliseconds) != NATS_OK ||
      natsMsg_GetMetaData(&about, message) != NATS_OK ||
      !lease.task.ParseFromArray(natsMsg_GetData(message), natsMsg_GetDataLength(message))) {
    return std::nullopt;
  }
  lease.attempt = static_cast<int>(about->NumDelivered);
  lease.lane = lane;
  lease.subject = natsMsg_GetReply(message);
  return lease;
}

// If either half fails, the lease runs out or the server puts the task back.
void WorkQueue::GiveBack(const Lease& lease) const {
  natsMsg* answer = nullptr;
  if (nats_.is_connected() &&
      natsConnection_RequestString(&answer, nats_.connection().get(), lease.subject.c_str(), "+ACK",
                                   kJetStreamPatienceMilliseconds) == NATS_OK)
    Put(lease.lane, lease.task).IgnoreError();
  natsMsg_Destroy(answer);
}

// One that is lost only has the task handed out again, and the server then says that it is
// unwanted.
void WorkQueue::Tell(const Lease& lease, const char* word) const {
  if (nats_.is_connected())
    natsConnection_PublishString(nats_.connection().get(), lease.subject.c_str(), word);
}

}  // namespace zooparity::fleet
