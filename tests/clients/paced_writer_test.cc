#include "clients/cli/outputs/paced_writer.h"

#include <gtest/gtest.h>

#include <atomic>
#include <semaphore>

namespace zooparity::cli {
namespace {

TEST(PacedWriter, OneWriteServesAllTheRequestsDuringAnother) {
  std::counting_semaphore began(0), may_end(0);
  std::atomic<int> writes = 0;
  {
    PacedWriter writer([&] {
      began.release();
      if (++writes == 1) may_end.acquire();
    });
    writer.Request();
    began.acquire();
    for (int request = 0; request < 1000; ++request) writer.Request();
    may_end.release();
    began.acquire();
  }
  EXPECT_EQ(writes, 2);
}

}  // namespace
}  // namespace zooparity::cli
