#pragma once

#include "draft/draft_head.h"

namespace tandem {

// For a drafter whose guesses at one depth do not depend on those before. `by_depth` has
// `budget.guesses` for each depth, from 1 on.
void add_depth_guesses(const Progress& sequence, DrafterKind drafter,
                       std::span<const std::span<Likely>> by_depth, AcceptanceForecast& forecast,
                       const DraftBudget& budget);

}  // namespace tandem
