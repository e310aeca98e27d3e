#include "service/text_abilities.h"

#include "service/infill.h"
#include "service/served_model.h"

namespace tandem {
namespace {

TextAbilities abilities_with(const Tokenizer& tokenizer, const ChatTemplate* usable) {
  return {usable != nullptr, usable != nullptr && usable->habits().thinks,
          find_infill(tokenizer).has_value()};
}

}  // namespace

TextAbilities abilities_of(const ServedModel& model) {
  return abilities_with(model.tokenizer(), model.can_chat() ? &model.chat_template() : nullptr);
}

TextAbilities read_abilities(const Checkpoint& checkpoint,
                             const std::optional<std::filesystem::path>& chat_template) {
  const LazyTokenizer owner(checkpoint);
  const Tokenizer& tokenizer = owner.get();
  try {
    const ChatTemplate found(checkpoint, tokenizer, chat_template);
    return abilities_with(tokenizer, found.available() ? &found : nullptr);
  } catch (const Error&) {
    return abilities_with(tokenizer, nullptr);
  }
}

}  // namespace tandem
