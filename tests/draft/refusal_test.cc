#include <gmock/gmock.h>

#include "draft/drafting.h"
#include "model/copies.h"

namespace tandem {
namespace {

using testing::HasSubstr;

std::string error_of(const std::filesystem::path& drafter,
                     const std::string& model = "drafting/llama") {
  try {
    const Drafting drafting(fixture(model), {.draft = {.drafter = drafter}});
  } catch (const Error& error) {
    return error.what();
  }
  return "(it loads)";
}

Copy copy_of(const std::string& name) {
  return {fixture("drafting/" + name), "config.json",
          name.starts_with("medusa") ? "medusa_lm_head.safetensors" : "model.safetensors"};
}

TEST(Drafter, OneForAnotherModelIsRefusedWithTheMismatch) {
  for (const std::string name : {"medusa_v1", "medusa_v2", "eagle1", "eagle3", "eagle31_nemo",
                                 "eagle3_speculators", "mtp_attached", "dflash"}) {
    EXPECT_THAT(error_of(fixture("drafting/" + name), "models/llama"),
                testing::ContainsRegex("hidden size of [0-9]+, but the model's is 72"));
  }
}

TEST(Drafter, ABadConfigIsNamed) {
  const std::array<const char*, 3> cases[] = {
      {"eagle1", R"({"vocab_size": 500})", "vocabulary of 500, but the model's is 331"},
      {"eagle1", R"({"num_hidden_layers": 2})", "num_hidden_layers"},
      {"eagle1", R"({"intermediate_size": 7})",
       "the eagle drafter cannot be used: tensor layers.0.mlp"},
      {"eagle3", R"({"draft_vocab_size": 7})", "d2t"},
      {"eagle3", R"({"eagle_aux_hidden_state_layer_ids": [0, 1, 99]})",
       "some of the model's 8 layers"},
      {"eagle3", R"({"parallel_drafting": true})", "P-EAGLE"},
      {"eagle3", R"({"tandem_format": 2})", "a later Tandem"},
      {"dflash", R"({"block_size": 33})", "block_size"},
      {"dflash", R"({"dflash_config": {"mask_token_id": 331}})", "mask_token_id"},
      {"dflash", R"({"dflash_config": {"target_layer_ids": [1, 7]}})", "target_layer_ids"},
      {"dflash", R"({"dflash_config": {"target_layer_ids": [1]}})", "fc.weight"},
      {"mtp_attached", R"({"transformer_layer_config": {"model_type": "qwen3_next"}})",
       "model_type"},
      {"medusa_v2", R"({"draft_token_ids": [1, 331]})", "draft_token_ids"},
  };
  for (const auto& [name, changes, message] : cases) {
    const Copy copy = copy_of(name);
    copy.patch_file(changes);
    EXPECT_THAT(error_of(copy.path()), HasSubstr(message));
  }
}

TEST(Drafter, AnEagle3MayNameTheLayersThatItReads) {
  const auto sources = [](const char* changes) {
    const Copy copy = copy_of("eagle3");
    copy.patch_file(changes);
    const ModelSpec model = spec_in(fixture("drafting/llama"));
    return read_drafter_spec({Checkpoint(fixture("drafting/llama")), model},
                             {.drafter = copy.path()})
        .hidden_states.entering;
  };
  EXPECT_EQ(sources("{}"), (std::vector{2, 4, 5}));
  EXPECT_EQ(sources(R"({"eagle_aux_hidden_state_layer_ids": [1, 3, 7]})"), (std::vector{1, 3, 7}));
  EXPECT_EQ(sources(R"({"eagle_config": {"eagle_aux_hidden_state_layer_ids": [1, 3, 4]}})"),
            (std::vector{2, 4, 5}));
}

TEST(Drafter, TokensOutsideTheVocabularyAreRefused) {
  const Copy copy = copy_of("eagle3");
  copy.change_weights([](Json& header, std::string& data) {
    data[header["d2t"]["data_offsets"][0].get<int>() + 3] = 1;
  });
  EXPECT_THAT(error_of(copy.path()), HasSubstr("outside the vocabulary"));
}

TEST(Drafter, EachMissingTensorIsNamed) {
  for (const std::string name : {"medusa_v1", "eagle1", "eagle3"}) {
    std::vector<std::string> tensors;
    copy_of(name).change_weights([&](Json& header, std::string&) {
      for (const auto& [key, value] : header.items()) tensors.push_back(key);
    });
    std::erase_if(tensors, [](const std::string& each) {
      return each == "__metadata__" || each == "t2d" || each == "fc.bias" ||
             each == "embed_tokens.weight";
    });
    for (const std::string& tensor : tensors) {
      const Copy copy = copy_of(name);
      copy.change_weights([&](Json& header, std::string&) { header.erase(tensor); });
      EXPECT_THAT(error_of(copy.path()), HasSubstr("drafter cannot be used")) << tensor;
    }
  }
}

TEST(Drafter, PicklesGetTheCommandThatConvertsThem) {
  const std::array<const char*, 3> cases[] = {
      {"medusa_v2", "medusa_lm_head.safetensors", "medusa_lm_head.pt"},
      {"eagle1", "model.safetensors", "pytorch_model.bin"}};
  for (const auto& [name, safe, pickle] : cases) {
    const Copy copy = copy_of(name);
    std::filesystem::rename(copy.path() / safe, copy.path() / pickle);
    EXPECT_THAT(error_of(copy.path()), testing::AllOf(HasSubstr("save_file"), HasSubstr(pickle)));
  }
}

TEST(Drafter, GuessesOnlyAmongItsTokens) {
  const Copy listed = copy_of("medusa_v1");
  listed.patch_file(R"({"draft_token_ids": [36, 40, 45]})");
  const std::pair<DraftOptions, testing::Matcher<TokenId>> cases[] = {
      {{.fixed_tokens = 8, .drafter = listed.path()}, testing::AnyOf(36, 40, 45)},
      {{.fixed_tokens = 8, .drafter = fixture("drafting/eagle1"), .vocabulary = 38},
       testing::Lt(38)}};
  for (const auto& [options, allowed] : cases) {
    Drafting drafting(fixture("drafting/llama"), {.draft = options});
    const auto request = drafting.add({35, 50, 41}, 20);
    drafting.step();
    ASSERT_GT(drafting.tree_of(*request).size(), 8);
    for (int node = 1; node < drafting.tree_of(*request).size(); ++node)
      EXPECT_THAT(drafting.tree_of(*request)[node].token, allowed);
  }
}

}  // namespace
}  // namespace tandem
