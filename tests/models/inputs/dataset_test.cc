#include "models/inputs/dataset.h"

#include <sys/stat.h>

#include <bit>
#include <random>
#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "models/inputs/image_decoding.h"
#include "models/inputs/recordio.h"
#include "tests/models/inputs/fixtures.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

using ::testing::ElementsAre;

std::vector<float> ClassesOf(const Dataset& dataset) {
  std::vector<float> classes(dataset.size());
  for (int64_t i = 0; i < dataset.size(); ++i) classes[i] = dataset.Read(i).value().labels.front();
  return classes;
}

TEST(RecordIoTest, SplitsAtAlignedMagicsAndRejoins) {
  const std::string magic = "\x0a\x23\xd7\xce";
  const std::string payload = absl::StrCat(magic, "abcd", magic, magic, "x", magic);
  ASSERT_OK_AND_ASSIGN(File file, File::CreateInMemory("test"));
  ASSERT_OK(AppendRecord(payload, file));
  const int64_t second = file.size();
  ASSERT_OK(AppendRecord("", file));

  EXPECT_EQ(file.Read(0, file.size()).value(),
            Part(1, "") + Part(2, "abcd") + Part(2, "") + Part(3, "x" + magic) + Part(0, ""));
  EXPECT_EQ(ReadRecord(file, 0).value(), payload);
  EXPECT_THAT(ScanRecordOffsets(file).value(), ElementsAre(0, second));
}

TEST(ImageRecordTest, HasMxnetsLayout) {
  EXPECT_EQ(absl::BytesToHexString(SerializeImageRecord({.id = 5, .labels = {1}, .image = "A"})),
            "000000000000803f0500000000000000000000000000000041");
  EXPECT_EQ(absl::BytesToHexString(SerializeImageRecord({.id = 5, .labels = {1, 2}, .image = "A"})),
            "0200000000000000050000000000000000000000000000000000803f0000004041");
}

class DatasetTest : public testing::Test {
 protected:
  absl::StatusOr<std::unique_ptr<Dataset>> Open(const std::string& bytes) {
    return Dataset::Open(folder.Write("data.rec", bytes));
  }

  absl::StatusOr<std::unique_ptr<Dataset>> OpenWithIndex(const std::string& index) {
    folder.Write("data.idx", index);
    return Open(records);
  }

  ScratchFolder folder;
  // At bytes 0, 36 and 80.
  const std::string records =
      WholeRecord({7}, "one") + WholeRecord({8, 0.5}, "two") + WholeRecord({9}, "three");
};

TEST_F(DatasetTest, ScansAFileWithoutAnIndex) {
  ASSERT_OK_AND_ASSIGN(const auto dataset, Open(records));
  EXPECT_THAT(ClassesOf(*dataset), ElementsAre(7, 8, 9));
  EXPECT_EQ(dataset->Read(1).value().image, "two");
}

TEST_F(DatasetTest, KeepsFileOrderWhateverTheIndexSays) {
  for (const char* index : {"0\t0\n1\t36\n2\t80\n", "\uFEFF9 \t 80\r\n\r\n4 0\r\n1\t36"}) {
    ASSERT_OK_AND_ASSIGN(const auto dataset, OpenWithIndex(index));
    EXPECT_THAT(ClassesOf(*dataset), ElementsAre(7, 8, 9));
  }
}

TEST_F(DatasetTest, TakesOnlyTheRecordsThatTheIndexLists) {
  EXPECT_THAT(ClassesOf(*OpenWithIndex("0\t0\n1\t36\n").value()), ElementsAre(7, 8));
  EXPECT_THAT(ClassesOf(*OpenWithIndex("2\t80\n0\t0\n").value()), ElementsAre(7, 9));
  EXPECT_THAT(ClassesOf(*OpenWithIndex("1\t36\n").value()), ElementsAre(8));
}

TEST_F(DatasetTest, SaysHowMuchItsIndexLeavesOut) {
  using ::testing::HasSubstr;
  const auto omission = [&](const char* index) { return OpenWithIndex(index).value()->omission(); };
  EXPECT_EQ(omission("0\t0\n1\t36\n2\t80\n"), "");
  EXPECT_THAT(omission("0\t0\n1\t36\n"), HasSubstr("leaves out 1 more: 40 of the 120 bytes"));
  EXPECT_THAT(omission("2\t80\n0\t0\n"), HasSubstr("leaves out 1 more: 44 of the 120 bytes"));
  EXPECT_THAT(omission("1\t36\n"), HasSubstr("leaves out 2 more: 76 of the 120 bytes"));
  EXPECT_THAT(Open(records + "torn").value()->omission(), HasSubstr("leaves out 80 of the 124"));
}

TEST_F(DatasetTest, FindsOneSmallRecordThatALongIndexLeavesOut) {
  std::string many;
  std::string index;
  for (int i = 0; i < 20000; ++i) {
    if (i != 12345) absl::StrAppend(&index, i, "\t", many.size(), "\n");
    many += WholeRecord({7}, std::string(i == 12344 || i == 12345 ? 4 : 100, 'x'));
  }
  folder.Write("data.idx", index);
  EXPECT_THAT(Open(many).value()->omission(),
              testing::HasSubstr("lists 19999 records, and leaves out at least 1 more: 36 of"));
}

TEST_F(DatasetTest, RefusesAnOffsetThatOnlyLooksLikeARecord) {
  folder.Write("data.idx", "0\t33\n");
  EXPECT_THAT(Open(WholeRecord({1}, "x" + records)), IsRefusedWith("no record begins at byte 33"));
  folder.Write("data.idx", "0\t12\n");
  EXPECT_THAT(Open(Part(1, "half") + Part(3, "rest")),
              IsRefusedWith("no record begins at byte 12"));
}

TEST_F(DatasetTest, BlamesALongIndexWhenItsOneBadOffsetIsRead) {
  std::string many;
  std::string index;
  for (int i = 0; i < 1000; ++i) {
    absl::StrAppend(&index, i, "\t", i == 3 ? 112 : many.size(), "\n");
    many += WholeRecord({7}, "one");
  }
  folder.Write("data.idx", index);
  ASSERT_OK_AND_ASSIGN(const auto dataset, Open(many));
  EXPECT_THAT(dataset->Read(3), IsRefusedWith("data.idx: does not match"));
}

TEST_F(DatasetTest, RefusesAStaleOrDamagedIndex) {
  EXPECT_THAT(OpenWithIndex("0\t0\n1\t40\n2\t80\n"), IsRefusedWith("data.idx: does not match"));
  EXPECT_THAT(OpenWithIndex("0\t0\n1\t500\n"), IsRefusedWith("lists a record at byte 500"));
  EXPECT_THAT(OpenWithIndex("0\t0\n1\tx\n"), IsRefusedWith("data.idx: line 2: the offset \"x\""));
  EXPECT_THAT(OpenWithIndex("0\t0\n1\n"), IsRefusedWith("line 2: expected a key and an offset"));
  EXPECT_THAT(OpenWithIndex(""), IsRefusedWith("data.idx: is empty; delete the index"));
}

TEST_F(DatasetTest, BlamesATruncatedFileAndNotItsIndex) {
  const auto is_truncated = IsRefusedWith("data.rec: record at byte 80: the file is truncated");
  EXPECT_THAT(Open(records.substr(0, 83)), is_truncated);
  EXPECT_THAT(Open(records.substr(0, 100)), is_truncated);
  folder.Write("data.idx", "0\t0\n1\t36\n2\t80\n");
  EXPECT_THAT(Open(records.substr(0, 100)), is_truncated);
}

TEST_F(DatasetTest, RefusesDamagedFraming) {
  EXPECT_THAT(Open(records + "not a header"), IsRefusedWith("header at byte 120 is damaged"));
  EXPECT_THAT(Open(Part(3, "last")), IsRefusedWith("header at byte 0 is damaged"));
  EXPECT_THAT(Open(Part(1, "half") + records), IsRefusedWith("header at byte 12 is damaged"));
  EXPECT_THAT(Open(Part(1, "half")), IsRefusedWith("truncated"));
}

TEST_F(DatasetTest, RefusesWhatIsNotAFile) {
  EXPECT_THAT(Dataset::Open(folder / "no.rec"), IsRefusedWith("no.rec: cannot open it: No such"));
  EXPECT_THAT(Dataset::Open(folder.path()), IsRefusedWith("is a folder"));
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(Dataset::Open(folder / "pipe"), IsRefusedWith("is a pipe"));
}

TEST_F(DatasetTest, NamesTheFormatsThatItDoesNotRead) {
  EXPECT_THAT(Open(""), IsRefusedWith("is empty"));
  EXPECT_THAT(Open("hello"), IsRefusedWith("is not a RecordIO file"));
  EXPECT_THAT(Open("\x1f\x8b\x08 gzip"), IsRefusedWith("is compressed"));
  EXPECT_THAT(Open("version https://git-lfs.github.com/spec/v1\n"), IsRefusedWith("git lfs pull"));
  EXPECT_THAT(Open(Part(0, "raw")), IsRefusedWith("has no image header"));
  EXPECT_THAT(Open(Part(0, "\n\x1a\n\x06values and so on, at length")), IsRefusedWith("SageMaker"));
}

TEST_F(DatasetTest, TakesTheImagesOfInsightFacesFiles) {
  const std::string header = WholeRecord({4, 6}, "");
  const std::string identities = WholeRecord({1, 3}, "") + WholeRecord({3, 4}, "");
  const std::vector files = {header + records + identities, records + identities + header,
                             header + records};
  for (const std::string& file : files) {
    ASSERT_OK_AND_ASSIGN(const auto dataset, Open(file));
    EXPECT_THAT(ClassesOf(*dataset), ElementsAre(7, 8, 9));
  }
  EXPECT_THAT(Open(header + identities), IsRefusedWith("no image"));
  EXPECT_THAT(Open(header), IsRefusedWith("no image"));
}

// Payloads are rich in the magic number, at any alignment, and many enough for the index to be read
// in parts.
TEST_F(DatasetTest, WhatIsPackedReadsBack) {
  std::mt19937 random(1);
  std::vector<ImageRecord> packed(1500);
  ASSERT_OK_AND_ASSIGN(File file, File::CreateInMemory("packed"));
  std::string index;
  for (ImageRecord& record : packed) {
    record.id = random();
    record.labels.resize(1 + random() % 4);
    for (float& label : record.labels)
      label =
          random() % 4 == 0 ? std::bit_cast<float>(0xced7230a) : static_cast<float>(random() % 2);
    for (size_t parts = 1 + random() % 9; parts > 0; --parts)
      record.image += random() % 2 == 0
                          ? "\x0a\x23\xd7\xce"
                          : std::string(1 + random() % 5, static_cast<char>(random()));
    index += FormatIndexLine(record.id, file.size());
    ASSERT_OK(AppendRecord(SerializeImageRecord(record), file));
  }
  // None, as the tools write it, and as a person might.
  for (const std::string& lines : {std::string(), index, "key\toffset\n" + index}) {
    if (!lines.empty()) folder.Write("data.idx", lines);
    ASSERT_OK_AND_ASSIGN(const auto dataset, Open(file.Read(0, file.size()).value()));
    ASSERT_EQ(dataset->size(), std::ssize(packed));
    for (int64_t i = 0; i < dataset->size(); ++i) {
      ASSERT_OK_AND_ASSIGN(const ImageRecord read, dataset->Read(i));
      ASSERT_EQ(std::tie(read.id, read.labels, read.image),
                std::tie(packed[i].id, packed[i].labels, packed[i].image));
    }
  }
}

TEST_F(DatasetTest, TellsBoxesFromLabelsThatLookLikeThemByChance) {
  const std::string boxes = WholeRecord({2, 5, 11, 0.1, 0.1, 0.9, 0.9}, "image");
  EXPECT_THAT(Open(boxes + WholeRecord({2, 5}, "no objects")), IsRefusedWith("object detection"));
  ASSERT_OK_AND_ASSIGN(const auto dataset, Open(boxes + records));
  EXPECT_THAT(ClassesOf(*dataset), ElementsAre(2, 7, 8, 9));
}

TEST(GeneratedDatasetTest, RecordsDependOnTheSeedAndNotOnTheCount) {
  ASSERT_OK_AND_ASSIGN(const auto few, Dataset::Generate(1, 3, 32, 5));
  ASSERT_OK_AND_ASSIGN(const auto many, Dataset::Generate(1, 60, 32, 5));
  ASSERT_OK_AND_ASSIGN(const auto other, Dataset::Generate(2, 3, 32, 5));
  EXPECT_EQ(few->Read(2).value().image, many->Read(2).value().image);
  EXPECT_NE(few->Read(2).value().image, other->Read(2).value().image);
  const std::vector<float> classes = ClassesOf(*many);
  EXPECT_EQ(classes.size(), 60u);
  EXPECT_THAT(std::set<float>(classes.begin(), classes.end()), ElementsAre(0, 1, 2, 3, 4));
}

TEST(GeneratedDatasetTest, LeavesRoomToCropUpToACap) {
  const auto side_for = [](int64_t image_size) {
    const auto dataset = Dataset::Generate(1, 1, image_size, 10).value();
    return InspectImage(dataset->Read(0).value().image).value().width;
  };
  EXPECT_EQ(side_for(1), 8);
  EXPECT_EQ(side_for(224), 256);
  EXPECT_EQ(side_for(100'000), 512);
  EXPECT_THAT(Dataset::Generate(1, 0, 224, 10), IsRefusedWith("positive count"));
}

TEST(RealDatasetTest, ReadsAFileFromIm2rec) {
  const std::filesystem::path path = PublicData() / "rec/readtome/validation.rec";
  if (!std::filesystem::exists(path)) GTEST_SKIP() << path << " is absent";
  ASSERT_OK_AND_ASSIGN(const auto dataset, Dataset::Open(path));
  EXPECT_EQ(ClassesOf(*dataset), std::vector<float>(40, 0));
  for (int64_t i = 0; i < dataset->size(); ++i) {
    ASSERT_OK(DecodeImage(dataset->Read(i).value().image));
  }
}

}  // namespace
}  // namespace zooparity
