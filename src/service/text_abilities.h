#pragma once

#include <filesystem>
#include <optional>

namespace tandem {

class Checkpoint;
class ServedModel;

// What a generator's tokenizer and chat template allow.
struct TextAbilities {
  bool chats = false;
  bool thinks = false;
  bool fills_in_the_middle = false;
};

TextAbilities abilities_of(const ServedModel& model);
// Of one that need not be loaded. It reads the tokenizer, and throws an Error if it cannot.
TextAbilities read_abilities(const Checkpoint& checkpoint,
                             const std::optional<std::filesystem::path>& chat_template);

}  // namespace tandem
