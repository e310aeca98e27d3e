#pragma once

// The kernels' arguments. Backend says what each operation computes. Every pointer is the device's.

#include "backends/cuda/launch.h"
#include "backends/cuda/layout.h"
#include "ops/int8_cache.h"
#include "ops/logit_row.h"
#include "ops/nonlinearity.h"
#include "ops/paged_cache.h"
#include "ops/recurrent_state.h"
#include "ops/routing.h"
#include "ops/softmax.h"

namespace tandem::cuda {

struct Rows {
  float* data = nullptr;
  std::size_t stride = 0;

  constexpr float* operator[](int row) const { return data + row * stride; }
};

// Activations, in strips that lie `stride` bytes apart.
struct Inputs {
  std::byte* data = nullptr;
  std::size_t stride = 0;
  ActivationFormat format{};

  constexpr std::byte* block(int row, int group) const {
    return data + row / kStripRows * stride + group * strip_block_bytes(format);
  }
};

struct NormWeights {
  const float* weights = nullptr;  // may be left out
  float epsilon = 0;               // without it, rows stay as they are
};

// Row by row.

// out[i] = x[chosen[i]], or x[i]. A block takes `block_rows` in order.
struct CopyRowsJob {
  static constexpr KernelKind kKind = KernelKind::kCopyRows;
  Rows x;
  Rows out;
  const int* chosen;
  int rows;
  int columns;
  int block_rows;
};

// Into `encoded` if that has memory, and else into `out`. Without a norm a row may have several
// parts, each of which starts a group.
struct NormalizeJob {
  static constexpr KernelKind kKind = KernelKind::kNormalize;
  static constexpr int kStagedValues = 4096;
  Rows x;
  int columns;  // of a part
  NormWeights norm;
  Rows out;
  Inputs encoded;
  int parts = 1;
  int part_stride = 0;
};

// Column i of `out` is column order[i] of `x`.
struct ReorderJob {
  static constexpr KernelKind kKind = KernelKind::kReorder;
  Inputs x;
  Inputs out;
  const float* order;
  int columns;
};

// Between strips and the form of Backend::export_activations, in which two bytes stay adjacent.
struct MoveActivationsJob {
  static constexpr KernelKind kKind = KernelKind::kMoveActivations;
  Inputs x;
  std::uint16_t* exported;
  int row_pairs;  // of bytes
  bool exports;
};

struct GateHeadsJob {
  static constexpr KernelKind kKind = KernelKind::kGateHeads;
  Rows x;
  Rows gates;
  NormWeights norm;
  int heads;
  int head_size;
};

struct AddSiluJob {
  static constexpr KernelKind kKind = KernelKind::kAddSilu;
  Rows x;
  Rows gates;
  int columns;
};

// A warp takes a row.
struct LayerNormJob {
  static constexpr KernelKind kKind = KernelKind::kLayerNorm;
  Rows x;
  Rows out;
  int columns;
  NormWeights norm;
  const float* bias;
};

struct ActivateJob {
  static constexpr KernelKind kKind = KernelKind::kActivate;
  Rows x;
  int columns;
  Activation activation;
};

// A warp takes a row.
struct SoftmaxJob {
  static constexpr KernelKind kKind = KernelKind::kSoftmax;
  Rows x;
  int columns;
};

struct NormalizeHeadsJob {
  static constexpr KernelKind kKind = KernelKind::kNormalizeHeads;
  Rows x;
  int heads;
  int head_size;
  NormWeights norm;
  int weight_stride;  // from one head to the next
  float length_limit;
};

// Without `b`, it only adds `a`.
struct MultiplyJob {
  static constexpr KernelKind kKind = KernelKind::kMultiply;
  Rows a;
  Rows b;
  Rows out;
  int columns;
  int a_columns;
  int b_run;  // how many columns a value stands for
  bool add;
  float scale;
};

struct DotHeadsJob {
  static constexpr KernelKind kKind = KernelKind::kDotHeads;
  Rows a;
  Rows b;
  Rows out;
  int heads;
  int head_size;
  int b_stride;  // from one head to the next
  float scale;
};

// Products.

// Some rows times one matrix.
struct Product {
  const std::byte* weights = nullptr;
  const float* bias = nullptr;
  int outputs = 0;
  int groups = 0;
  int first_row = 0;
  int end_row = 0;
  int first_group = 0;   // of its inputs
  int first_column = 0;  // of its outputs
  float scale = 1;
  int strip_bytes = 0;
};

// The second half of a LowRank.
struct LowRankUp {
  const std::byte* weights;
  int panels;
  int groups;
  int first_panel;
  int panel_step;
  int first_group;
  int unused = 0;
};

struct IndexRange {
  int first = 0;
  int end = 0;
};

enum class Ending {
  kStore,     // to `out`
  kAdd,       // to what `out` holds
  kGate,      // gate and up joined, to `encoded`
  kActivate,  // function(sum), to `encoded`
  kEncode,    // to `encoded`
};

// The grid is tiles of rows, tiles of outputs, and products.
struct LinearJob {
  static constexpr KernelKind kKind = KernelKind::kLinear;
  Inputs x;
  Ending ending = Ending::kStore;
  Rows out;
  Inputs encoded;
  Product only;
  const Product* products = nullptr;    // in place of `only`; an earlier kernel may write them
  const IndexRange* row_ups = nullptr;  // each row's among `ups`, if any has an adapter
  const LowRankUp* ups = nullptr;
  Inputs reduced;
  int stages = 0;
  int stage_strip_bytes = 0;  // of weights
  WeightFormat format{};
  Gating gating;
  Nonlinearity function{};
};

// The paged cache.

struct Cache {
  std::byte* data;
  std::size_t page_stride;
  int head_bytes;
  CacheType type;
  int heads;
  int head_size;
  bool latent;

  constexpr bool is_int8() const { return type == CacheType::kInt8; }
  constexpr Int8Head int8_head() const { return {int8_head_size(head_size)}; }
  // Of a token in one head: its key's and then its value's. In int8 they are its bytes.
  constexpr int entries() const {
    return is_int8() ? int8_head().token_bytes() : head_size * (latent ? 1 : 2);
  }
  constexpr std::byte* head(PageId page, int index) const {
    return data + page * page_stride + index * head_bytes;
  }
};

struct TokenPlace {
  PageId page;
  int slot;
};

struct RotateJob {
  static constexpr KernelKind kKind = KernelKind::kRotate;
  Rows projected;
  NormWeights query_norm;
  NormWeights key_norm;
  NormWeights value_norm;
  Rows angles;
  int pairs;
  int query_heads;
  int query_stride;
  const TokenPlace* places;
  Cache cache;
  int projected_heads;  // of keys and values; without values, the keys serve as those too
};

struct LatentRope {
  Rows angles;
  int pairs;
  bool interleaved;
};

struct RotateHeadsJob {
  static constexpr KernelKind kKind = KernelKind::kRotateHeads;
  Rows x;
  int heads;
  int head_size;
  LatentRope rope;
};

struct StoreLatentsJob {
  static constexpr KernelKind kKind = KernelKind::kStoreLatents;
  Rows latents;
  int rank;
  NormWeights norm;
  LatentRope rope;
  const TokenPlace* places;
  Cache cache;
};

// Both point to the first head's part that turns.
struct RotateQueriesJob {
  static constexpr KernelKind kKind = KernelKind::kRotateQueries;
  Rows queries;
  Rows absorbed;
  int heads;
  int query_size;
  int absorbed_size;
  LatentRope rope;
};

struct CopyPagesJob {
  static constexpr KernelKind kKind = KernelKind::kCopyPages;
  const PageCopy* forks;
  int count;
  Cache cache;
};

struct MoveTokensJob {
  static constexpr KernelKind kKind = KernelKind::kMoveTokens;
  const TokenPlace* places;
  Cache cache;
  std::byte* tokens;
  bool exports;
};

// Consecutive rows of a sequence, over all of their spans or one of them.
struct AttentionItem {
  int first_row = 0;
  int rows = 0;  // none in an item that pads the list
  int position = 0;
  int table = 0;  // where its sequence's first page would be in AttentionJob::pages
  int first_span = 0;
  int end_span = 0;
  // The block that ends last among `parts` folds their partials, which start at `first_slot`.
  int part = 0;
  int parts = 1;
  int first_slot = 0;
  int is_sparse = 0;  // then it is one row, whose position and spans count among its chosen keys
};

// The grid is items, then sets of `block_heads` query heads that share a cache head.
struct AttentionJob {
  static constexpr KernelKind kKind = KernelKind::kAttention;
  Rows queries;
  const AttentionItem* items;
  const PageId* pages;
  Cache cache;
  int query_heads;
  int query_stride;
  int value_size;
  bool gated;
  float scale;
  int window;
  int block_heads;
  int block_queries;  // that shared memory has room for
  Inputs encoded;     // each head's output starts a group
  Rows out;           // in place of that, if it has memory
  float* partials;    // [slot][head][partial_floats()]
  int* arrivals;      // [slot][head], zero before and after
  Rows sinks;         // these four as in AttentionLayer, if they have memory
  Rows gates;
  Rows position_bias;
  Rows chosen;
  int bias_reach;        // the keys that a head's position bias covers
  bool leaves_partials;  // in place of outputs, each row's in the slot with its number

  constexpr int partial_floats() const { return value_size + 2; }
};

// Each item is one row, whose parts are in `partials` already. It reads no cache.
struct FinishAttentionJob {
  static constexpr KernelKind kKind = KernelKind::kFinishAttention;
  AttentionJob attention;
};

struct ChoosingRow {
  int row;
  int position;
  int table;  // where its sequence's pages start in ChooseKeysJob::pages
};

// A block takes one of the rows, and has shared memory for 2 * kept ranks.
struct ChooseKeysJob {
  static constexpr KernelKind kKind = KernelKind::kChooseKeys;
  Rows queries;
  Rows weights;  // if it has memory
  const ChoosingRow* rows;
  const PageId* pages;
  Cache cache;
  IndexShape shape;
  int kept;  // a power of two, and at least the groups that are chosen
  Rows chosen;
};

// Experts.

struct RouteJob {
  static constexpr KernelKind kKind = KernelKind::kRoute;
  Routing routing;
  Rows logits;
  const float* bias;
  ExpertChoice* choices;  // row by row
  const float* output_scales;
};

struct ExpertWeights {
  const std::byte* gate_up;
  const std::byte* down;
  const float* gate_up_bias;
  const float* down_bias;
};

// Gives each choice a slot beside its expert's others, and writes the products over those slots.
struct GroupRowsJob {
  static constexpr KernelKind kKind = KernelKind::kGroupRows;
  const ExpertChoice* choices;
  int choice_count;
  const ExpertWeights* experts;
  int expert_count;
  Product gate_up;  // the shapes
  Product down;
  int tile_rows;
  int product_count;  // those that are not needed get no rows
  int* slots;
  Product* gate_ups;
  Product* downs;
};

// Copies each row to the slots of its choices.
struct GatherInputsJob {
  static constexpr KernelKind kKind = KernelKind::kGatherInputs;
  Inputs x;
  Inputs by_slot;
  const int* slots;
  int per_row;
  int groups;
  bool reverses;  // only with one slot for each row
};

struct MixExpertsJob {
  static constexpr KernelKind kKind = KernelKind::kMixExperts;
  const ExpertChoice* choices;
  const int* slots;
  int per_row;
  Rows outputs;
  Rows shared;        // if it has memory
  Rows shared_logit;  // likewise
  Rows out;
  int columns;
  bool add;
  float scale;
};

// The delta rule.

// Runs that do not depend on each other.
struct DeltaRuns {
  DeltaShape shape;
  float* states;
  std::size_t state_stride;
  const StateRun* runs;
  const StateId* snapshots;
  Rows channels;
  Rows gates;
};

struct ConvolveJob {
  static constexpr KernelKind kKind = KernelKind::kConvolve;
  static constexpr int kThreads = 64;
  DeltaRuns pass;
  const float* filters;
  const float* biases;  // may be null
  bool applies_silu;
  int own_filter_run;  // unless 0, `gates` has a filter of the row's own for so many channels
};

// Scales queries and keys to their lengths, and turns the gates' logits into factors.
struct PrepareHeadsJob {
  static constexpr KernelKind kKind = KernelKind::kPrepareHeads;
  DeltaRuns pass;
  const float* log_rates;
  const float* step_biases;
};

struct RecurJob {
  static constexpr KernelKind kKind = KernelKind::kRecur;
  static constexpr int kStagedRows = 8;
  DeltaRuns pass;
  const float* skips;
};

// Logits.

struct BestTokenJob {
  static constexpr KernelKind kKind = KernelKind::kBestToken;
  static constexpr int kThreads = 1024;
  Rows logits;
  int columns;
  Rows hidden;
  int hidden_size;
  TokenId* best;
};

struct TopTokensJob {
  static constexpr KernelKind kKind = KernelKind::kTopTokens;
  static constexpr int kThreads = 512;
  static constexpr int kStagedValues = 8192;
  Rows logits;
  int columns;
  int count;
  Likely* out;
};

// What a block needs to find its largest value.
constexpr int kReductionBytes = 2 * kWarp * 4;

}  // namespace tandem::cuda
