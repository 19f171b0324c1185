#include "models/inputs/pack.h"

#include <iterator>

#include "absl/strings/str_join.h"
#include "models/inputs/dataset.h"
#include "tests/models/inputs/fixtures.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::EndsWith;

// Images are told apart by their blue.
std::string Png(uint8_t blue) { return CoordinatePng({4, 4}, blue); }

std::string Utf16(const std::u16string& text, bool is_big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    for (const int shift : {0, 8}) {
      bytes += static_cast<char>(unit >> (is_big_endian ? 8 - shift : shift));
    }
  }
  return bytes;
}

class PackTest : public testing::Test {
 protected:
  absl::StatusOr<PackSummary> PackList(const std::string& text) {
    options.source = input.Write("images.lst", text);
    options.overwrite = true;
    return Pack(options);
  }

  // "id: labels: image number" for each record.
  std::vector<std::string> Packed() const {
    const auto dataset = Dataset::Open(options.output).value();
    std::vector<std::string> lines;
    for (int64_t i = 0; i < dataset->size(); ++i) {
      const ImageRecord record = dataset->Read(i).value();
      int blue = 0;
      while (blue < 255 && Png(blue) != record.image) ++blue;
      lines.push_back(absl::StrCat(record.id, ": ", absl::StrJoin(record.labels, " "), ": ", blue));
    }
    return lines;
  }

  int64_t FilesInOutput() const { return std::distance(fs::directory_iterator(output.path()), {}); }

  ScratchFolder input;
  ScratchFolder output;
  PackOptions options = {.source = input.path(), .output = output / "data.rec"};
};

TEST_F(PackTest, NumbersClassFoldersInSortedOrder) {
  input.Write("dog/b.png", Png(4));
  input.Write("dog/a/deeper/x.JPEG", Png(3));
  input.Write("cat/no extension", Png(2));
  input.Write("cat/a.png", Png(1));
  fs::create_directory(input / "cow");
  ASSERT_OK_AND_ASSIGN(const PackSummary summary, Pack(options));
  EXPECT_THAT(Packed(), ElementsAre("0: 0: 1", "1: 0: 2", "2: 2: 3", "3: 2: 4"));
  EXPECT_EQ(summary.records, 4);
  EXPECT_EQ(summary.classes, 2);
  EXPECT_EQ(summary.largest_label, 2);
  EXPECT_EQ(summary.bytes, std::ssize(output.Read("data.rec")));
  EXPECT_EQ(summary.index, output / "data.idx");
  EXPECT_THAT(output.Read("data.idx"),
              testing::StartsWith(absl::StrCat("0\t0\n1\t", summary.bytes / 4, "\n")));
  EXPECT_EQ(FilesInOutput(), 2);
}

TEST_F(PackTest, KeepsTheOrderOfManyImages) {
  std::vector<std::string> expected;
  for (int i = 0; i < 150; ++i) {
    input.Write(absl::StrCat("a/", 100 + i, ".png"), Png(i));
    expected.push_back(absl::StrCat(i, ": 0: ", i));
  }
  ASSERT_OK(WithThreads(4, [&] { return Pack(options); }));
  EXPECT_EQ(Packed(), expected);
}

TEST_F(PackTest, TakesLabelsFromNames) {
  options.labels_from_names = true;
  input.Write("100/a.png", Png(1));
  input.Write("84/a.png", Png(2));
  ASSERT_OK(Pack(options));
  EXPECT_THAT(Packed(), ElementsAre("0: 100: 1", "1: 84: 2"));
  input.Write("cat/a.png", Png(3));
  EXPECT_THAT(Pack(options), IsRefusedWith("cat: the name is not a class number"));
}

TEST_F(PackTest, ListsWhatItLeavesOutExceptSystemFiles) {
  for (const char* name : {"cat/._a.png", "cat/.DS_Store", "cat/Thumbs.db", "__MACOSX/a.png",
                           ".git/a.png", "cat/notes.txt", "README"}) {
    input.Write(name, "text");
  }
  input.Write("cat/a.png", Png(1));
  input.Write("cat/.b.png", Png(2));
  fs::create_directory_symlink("..", input / "cat/loop");
  ASSERT_OK_AND_ASSIGN(const PackSummary summary, Pack(options));
  EXPECT_THAT(Packed(), ElementsAre("0: 0: 1"));
  EXPECT_THAT(
      summary.skipped,
      ElementsAre(EndsWith(".b.png: is hidden"), EndsWith("loop: links to a folder that holds it"),
                  EndsWith("notes.txt: is not an image"), EndsWith("README: is not an image")));
}

TEST_F(PackTest, DoesNotFollowALinkToAboveTheSource) {
  input.Write("real/photos/cat/a.png", Png(1));
  fs::create_directory_symlink("../..", input / "real/photos/cat/up");
  fs::create_directory_symlink("real/photos", input / "alias");
  options.source = input / "alias";
  ASSERT_OK(Pack(options));
  EXPECT_THAT(Packed(), ElementsAre("0: 0: 1"));
}

TEST_F(PackTest, StopsAtADamagedImageUnlessToldToSkipIt) {
  input.Write("cat/a.png", Png(1));
  input.Write("cat/b.png", Png(2).substr(0, 50));
  input.Write("cat/c.jpg", "<html>");
  EXPECT_THAT(Pack(options), IsRefusedWith("b.png: the PNG image is truncated; --skip-unreadable"));
  EXPECT_EQ(FilesInOutput(), 0);
  options.skip_unreadable = true;
  ASSERT_OK_AND_ASSIGN(const PackSummary summary, Pack(options));
  EXPECT_THAT(Packed(), ElementsAre("0: 0: 1"));
  EXPECT_THAT(summary.skipped,
              ElementsAre(EndsWith("b.png: the PNG image is truncated"),
                          EndsWith("c.jpg: is not a JPEG, PNG, WebP, BMP or TIFF image")));
}

TEST_F(PackTest, ReplacesOtherContentsOnlyWhenToldToAndOnlyOnSuccess) {
  input.Write("cat/a.png", Png(1));
  ASSERT_OK(Pack(options));
  ASSERT_OK(Pack(options));
  input.Write("cat/a.png", Png(2));
  EXPECT_THAT(Pack(options), IsRefusedWith("data.rec: already exists"));
  options.overwrite = true;
  input.Write("cat/b.png", "");
  EXPECT_THAT(Pack(options), IsRefusedWith("b.png: is empty"));
  EXPECT_THAT(Packed(), ElementsAre("0: 0: 1"));
  fs::remove(input / "cat/b.png");
  ASSERT_OK(Pack(options));
  EXPECT_THAT(Packed(), ElementsAre("0: 0: 2"));
  EXPECT_EQ(FilesInOutput(), 2);
}

TEST_F(PackTest, RefusesAWrongSourceOrOutput) {
  EXPECT_THAT(Pack(options), IsRefusedWith("has no JPEG, PNG, WebP, BMP or TIFF image"));
  const fs::path image = input.Write("a.png", Png(1));
  EXPECT_THAT(Pack({input / "typo", options.output}), IsRefusedWith("typo: cannot open it"));
  EXPECT_THAT(Pack({image, options.output}), IsRefusedWith("a.png: is not a text file"));
  EXPECT_THAT(Pack({input.path(), output / "a.lst"}), IsRefusedWith("must end in .rec"));
  EXPECT_THAT(Pack({input.path(), output / "no/a.rec"}), IsRefusedWith("there is no folder"));
  fs::create_directory(output / "data.idx");
  EXPECT_THAT(Pack(options), IsRefusedWith("data.idx: exists and is not a file"));
}

TEST_F(PackTest, KeepsAListsOrderIndicesAndLabels) {
  input.Write("photos/a.png", Png(1));
  input.Write("photos/b.png", Png(2));
  const std::string list = "9\t3.000000\t0.25\t-1\tb.png\n4\t7\ta.png\n";
  EXPECT_THAT(PackList(list), IsRefusedWith("No such file or directory; --root"));
  options.root = input / "photos";
  ASSERT_OK(PackList(list));
  EXPECT_THAT(Packed(), ElementsAre("9: 3 0.25 -1: 2", "4: 7: 1"));
}

TEST_F(PackTest, ReadsAListHoweverItWasSaved) {
  input.Write("a.png", Png(1));
  input.Write("café/b, c.png", Png(2));
  const std::string lists[] = {
      "\uFEFF0\t3\ta.png\r\n\r\n1\t4\tcafé\\b, c.png\r\n",
      "0 \t 3.0 \t a.png\r1\t4,0\tcafe\u0301/b, c.png\t\t",
      "# made by a script\nindex\tlabel\tpath\n0\t\t3\ta.png\n1\t4\t./café/b, c.png\n",
      "0  3  a.png\n1  4  café/b, c.png\n",
      "0,3,a.png\n1,4,\"café/b, c.png\"\n,,\n",
      "\"0\";\"3\";\"a.png\"\n1;4,00;café/b, c.png\n",
  };
  for (const std::string& list : lists) {
    SCOPED_TRACE(testing::PrintToString(list));
    ASSERT_OK(PackList(list));
    EXPECT_THAT(Packed(), ElementsAre("0: 3: 1", "1: 4: 2"));
  }
}

TEST_F(PackTest, NamesAnEncodingThatItDoesNotRead) {
  input.Write("café.png", Png(1));
  for (const bool is_big_endian : {false, true}) {
    EXPECT_THAT(PackList(Utf16(u"\uFEFF0\t3\tcafé.png\r\n", is_big_endian)),
                IsRefusedWith("as UTF-16 does; save it as UTF-8"));
  }
  EXPECT_THAT(PackList("0\t3\tcaf\xe9.png\n"), IsRefusedWith("Windows-1252; save it as UTF-8"));
}

TEST_F(PackTest, NamesTheFaultyLineOfAList) {
  input.Write("a.png", Png(1));
  const std::pair<const char*, const char*> cases[] = {
      {"0\t1\ta.png\n\n1\tcat\ta.png", "images.lst: line 3: the label \"cat\" is not a class"},
      {"0\t1.5\ta.png", "line 1: the label \"1.5\" is not a class number"},
      {"0\t1,000\ta.png", "line 1: the label \"1,000\""},
      {"0\t1\tnan\ta.png", "line 1: the label \"nan\" is not a number"},
      {"O\t1\ta.png", "line 1: the index \"O\""},
      {"#REF!\t1\ta.png", "line 1: the index \"#REF!\""},
      {"0\ta.png", "line 1: expected an index, a label and a path"},
      {"0\t1\t2\ta.png\n1\t\t2\ta.png", "line 2: a value is missing"},
      {"0\t1\ta.png\n1\t1\tgone.png", "images.lst: line 2: "},
      {"0\t2\t5\t1\t0.1\t0.1\t0.9\t0.9\ta.png", "object detection"},
      {"\n\n", "has no line that begins with a number"},
  };
  for (const auto& [list, message] : cases) EXPECT_THAT(PackList(list), IsRefusedWith(message));
}

}  // namespace
}  // namespace zooparity
