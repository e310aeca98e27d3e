#include "cache/disk/prefix_folder.h"

#include <gtest/gtest.h>

#include <vector>

#include "support/scratch_folder.h"

namespace tandem {
namespace {

class PrefixFolderTest : public testing::Test {
 protected:
  static constexpr int kBytes = 4000;  // which take one block
  static constexpr int kBlocks = 32;

  static PrefixFolder::Key key(int number) { return sha256_of({std::to_string(number)}); }
  static std::vector<std::byte> bytes(int number) {
    std::vector<std::byte> filled(kBytes, static_cast<std::byte>(number));
    return filled;
  }
  static bool holds(PrefixFolder& folder, int number) {
    std::vector<std::byte> found(kBytes);
    return folder.read(key(number), found) && found == bytes(number);
  }
  static std::vector<std::filesystem::path> files_of(const PrefixFolder& folder) {
    return {std::filesystem::directory_iterator(folder.path()), {}};
  }

  ScratchFolder scratch_;
  PrefixFolderOptions options_{scratch_.path(), kBlocks * 4096.0 / (1 << 30)};
};

TEST_F(PrefixFolderTest, StaysWithinItsBoundAndKeepsWhatIsUsed) {
  PrefixFolder folder(options_);
  const PrefixFolder::Key often = key(0);
  for (int number = 0; number < 3 * kBlocks; ++number) {
    folder.write(key(number), bytes(number));
    folder.mark_used({&often, 1});
    ASSERT_LE(files_of(folder).size(), kBlocks);
  }
  EXPECT_GE(files_of(folder).size() * 4096, folder.capacity());
  EXPECT_TRUE(holds(folder, 0));
  EXPECT_TRUE(holds(folder, 3 * kBlocks - 1));
}

TEST_F(PrefixFolderTest, AnotherStartFindsItsFilesAndLeavesStrangersAlone) {
  PrefixFolder(options_).write(key(1), bytes(1));
  scratch_.write("prefixes-v1/notes.txt", "mine");
  PrefixFolder again(options_);
  EXPECT_TRUE(again.has(key(1)) && holds(again, 1));
  EXPECT_FALSE(again.has(key(2)));
  options_.gib = 1e-9;
  EXPECT_EQ(files_of(PrefixFolder(options_)), std::vector{again.path() / "notes.txt"});
}

TEST_F(PrefixFolderTest, GoesOnAfterItHasBeenDeleted) {
  PrefixFolder folder(options_);
  folder.write(key(1), bytes(1));
  std::filesystem::remove_all(scratch_.path());
  folder.write(key(2), bytes(2));
  EXPECT_TRUE(holds(folder, 2));
  EXPECT_FALSE(folder.has(key(1)));
}

TEST_F(PrefixFolderTest, NoChangeToAFileGoesUnnoticed) {
  PrefixFolder folder(options_);
  // In the version, the key, the size, the checksum, and at both ends of the bytes.
  for (const int at : {0, 8, 40, 48, 56, 55 + kBytes}) {
    folder.write(key(1), bytes(1));
    std::fstream file(files_of(folder).front(), std::ios::in | std::ios::out | std::ios::binary);
    const int byte = file.seekg(at).get();
    file.seekp(at).put(static_cast<char>(byte ^ 1)).flush();
    std::vector<std::byte> found(kBytes);
    EXPECT_FALSE(folder.read(key(1), found)) << at;
    EXPECT_FALSE(folder.has(key(1)));
    EXPECT_TRUE(files_of(folder).empty());
  }
}

}  // namespace
}  // namespace tandem
