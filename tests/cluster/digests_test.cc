#include "cluster/digests.h"

#include <gmock/gmock.h>

#include <fstream>

#include "base/error.h"
#include "support/scratch_folder.h"

namespace tandem {
namespace {

TEST(Digests, TheOutlineTellsShardsApartAndAgreesWithTheirFullDigests) {
  const ScratchFolder folder;
  std::ofstream(folder.path() / "model.safetensors.index.json")
      << R"({"weight_map": {"a": "a.safetensors", "b": "b.safetensors"}})";
  // Too large for half of the samples to cover it. The other shard is on another host.
  const auto fill = [&](char byte) {
    std::ofstream(folder.path() / "a.safetensors") << std::string(5 << 20, byte);
  };
  fill('x');
  Digests known = digest_outline(folder.path(), {}, "rank 0");
  EXPECT_NO_THROW(merge_digests(known, digest_weights(folder.path(), any_tensor, "rank 0")));
  fill('y');
  EXPECT_THAT([&] { merge_digests(known, digest_outline(folder.path(), {}, "rank 1")); },
              testing::ThrowsMessage<Error>(
                  testing::HasSubstr("a.safetensors is not the same for rank 1")));
}

}  // namespace
}  // namespace tandem
