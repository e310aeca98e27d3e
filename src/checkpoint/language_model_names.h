#pragma once

#include <string_view>

namespace tandem {

// What checkpoints and adapters call the module that holds the layers. They need not agree, since
// PEFT uses the names of the class that it was given.
inline constexpr std::string_view kLanguageModelNames[] = {
    "model.language_model", "language_model.model", "model.llm", "transformer", "model"};

// Parts of the names of the tensors with which a multimodal model sees or hears.
inline constexpr std::string_view kPerceptionNames[] = {"visual.", "vision", "audio",
                                                        "multi_modal_projector.", "mm_projector."};

}  // namespace tandem
