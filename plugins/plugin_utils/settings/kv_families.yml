---
# What the classes of transformers 5.27.1 do that their config.json need not say. Each list holds
# values of model_type, without the ending _text.

# No cache, or one that the formula does not give.
beyond: >-
  bailing_hybrid bamba bert clip deepseek_v4 diffusion_gemma distilbert doge dory dots3_note
  falcon_h1 falcon_mamba gemma3n gemma4 gemma4_unified glm5_next gpt_neo granitemoehybrid hrm
  idefics inkling inkling2 inkling2_loop jamba kimi_linear kolibri1_1 lara_mini lfm2 lfm2_moe lfm3
  llama4 longcat_flash mamba mamba2 mimo_v2_flash minimax mistral_large4 mllama_text_model
  modernbert modernbert-decoder olmo_hybrid openai-gpt qwen3_5 qwen3_5_moe qwen3_next qwen4
  qwen4_exp qwen4_moe recurrent_gemma roberta rwkv unlimited_ocr vit xlm-roberta xlstm zamba zamba2
  zaya

# Where the key is left out, these have a default of their own.
num_key_value_heads: >-
  beam bitnet chameleon cosmos3_edge cwm dots1 emu3_text_model ergo ernie4_5 ernie4_5_moe
  ernie4_5_vl_moe evolla exaone exaone4 exaone_moe flint gemma gemma2 gemma3 glm glm4 glm4_moe glm4v
  glm4v_moe glm_ocr gpt_oss granite_docling granite_swa helium hy_v3 internlm3 iquestcoder jetmoe
  kolibri1 laguna mellum minicpm5_moe minimax_m2 minimax_m3_vl ministral ministral3 mistral mixtral
  molmo2 molmo3 muse_glimmer muse_spark paddleocr_vl param2moe phi4_multimodal phimoe qwen2
  qwen2_5_omni qwen2_5_vl qwen2_moe qwen2_vl qwen3 qwen3_moe qwen3_omni_moe qwen3_vl qwen3_vl_moe
  sarvam_moe seed_oss smollm3 solar_open stablelm starcoder2 step3p5 vaultgemma
head_dim: >-
  afmoe beam cohere2_moe cosmos3_edge cwm ernie4_5 flint gemma gemma2 gemma3 glm glm4 gpt_oss helium
  hy_v3 internlm3 iquestcoder jetmoe kolibri1 laguna mellum minicpm5_moe minimax_m2 minimax_m3_vl
  ministral3 molmo2 molmo3 muse_glimmer muse_spark paddleocr_vl param2moe qwen3 qwen3_vl sarvam_moe
  seed_oss solar_open step3p5 vaultgemma
multi_query: >-
  falcon gpt_bigcode
kv_lora_rank: >-
  axk1 axk2 deepseek_v2 deepseek_v3 deepseek_v32 glm4_moe_lite glm_moe_dsa hy_v4 hy_v4_vl minicpm3
  mistral4 sarvam_mla youtu
index_head_dim: >-
  axk2 deepseek_v32 glm_moe_dsa hy_v4 hy_v4_vl minimax_m3_vl
indexer_types: >-
  hy_v4 hy_v4_vl
sliding_window: >-
  cohere2 exaone4 exaone_moe gemma2 gemma3 gpt_oss ministral mistral moshi olmo3 vaultgemma
layer_types: >-
  afmoe beam cohere2_moe cwm ergo flint granite_swa granitemoe_swa kolibri1 muse_glimmer muse_spark

# These derive the KV heads and the head size in the usual way, unless they are listed above.
usual: >-
  apertus1p5 cohere cohere2 ernie4_5_vl_moe exaone4 glm4v glm4v_moe glm_ocr granite granite4_vision
  internlm2 llama mistral mixtral olmo2 opt phi phi3 qwen2 qwen2_5_omni qwen2_5_vl qwen2_vl
  qwen3_moe

# These have no window unless the key is true.
use_sliding_window: >-
  qwen2 qwen2_5_omni qwen2_5_vl qwen2_moe qwen2_vl qwen3 qwen3_moe smollm3
# Without layer_types, a window is in the layers from max_window_layers on, or in all.
upper_layers: >-
  dots1 qwen2 qwen2_5_omni qwen2_5_vl qwen2_vl qwen3
all_layers: >-
  ministral ministral3 mistral mixtral moshi phi3 phi4_multimodal phimoe starcoder2
