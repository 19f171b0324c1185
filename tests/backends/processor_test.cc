#include "backends/worker/processor.h"

#include <gtest/gtest.h>

#include <fstream>

#include "backends/onednn/arm_isa.h"

namespace zooparity {
namespace {

std::string NameFrom(const std::string& cpuinfo) {
  const std::string path =
      testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name();
  std::ofstream(path) << cpuinfo;
  std::string name = ProcessorName(path);
  std::remove(path.c_str());
  return name;
}

TEST(Processor, AnX86HasItsModelName) {
  EXPECT_EQ(
      NameFrom("processor\t: 0\nmodel\t\t: 2\nmodel name\t: AMD EPYC 9655\n\nprocessor\t: 1\n"),
      "AMD EPYC 9655");
}

TEST(Processor, ArmModelsAreToldApart) {
  const std::string start = "processor\t: 0\nBogoMIPS\t: 2000.00\nFeatures\t: fp asimd sve\n";
  EXPECT_EQ(NameFrom(start + "CPU implementer\t: 0x41\nCPU part\t: 0xd4f\n"), "Arm Neoverse-V2");
  EXPECT_EQ(NameFrom(start + "model name\t: ARMv8 Processor rev 1 (v8l)\n"
                             "CPU implementer\t: 0xc0\nCPU part\t: 0xac3\n"),
            "Arm (implementer 0xc0, part 0xac3)");
}

TEST(Processor, ArmInstructionSetsHaveArmNames) {
  // On x86 these numbers mean sse41, avx2 and avx512_core.
  EXPECT_EQ(onednn::ArmIsaName(0x1), "asimd");
  EXPECT_EQ(onednn::ArmIsaName(0x7), "sve_256");
  EXPECT_EQ(onednn::ArmIsaName(0x27), "sve_512");
  EXPECT_EQ(onednn::ArmIsaName(0x127), "arm_0x127");
}

}  // namespace
}  // namespace zooparity
