"""The architectures in the shipped corpus. Widths are each library's defaults unless given here."""

from functools import partial
from typing import Any

import torch

from difftest.corpus.builders import Architecture

F16, BF16 = torch.float16, torch.bfloat16
# (batch, length or image side) of the two recordings. What differs between them is marked dynamic.
LONG = ((4, 2048), (3, 1536))
SHORT = ((16, 512), (12, 384))
ANY_IMAGE = ((32, 224), (24, 288))
IMAGE_224 = ((32, 224), (24, 224))
IMAGE_256 = ((32, 256), (24, 256))
IMAGE_299 = ((32, 299), (24, 299))
LARGE_IMAGE = ((4, 512), (3, 640))
SOUND = ((8, 160_000), (6, 128_000))


def _family(library: str, task: str, names: str, sizes: Any, **how: Any) -> list[Architecture]:
    return [Architecture(library, name, task, sizes, **how) for name in names.split()]


_transformers = partial(_family, "transformers")
_timm = partial(_family, "timm", "image")
_torchvision = partial(_family, "torchvision", "image")

_LANGUAGE = [
    *_transformers(
        "causal",
        "llama mistral qwen2 qwen3 gemma gemma2 gemma3_text phi phi3 olmo olmo2 olmo3 granite cohere cohere2 "
        "starcoder2 stablelm glm glm4 smollm3 helium exaone4 apertus persimmon diffllama bitnet",
        LONG,
        dtype=BF16,
    ),
    *_transformers(  # mixtures of experts
        "causal",
        "mixtral qwen2_moe qwen3_moe olmoe phimoe granitemoe gpt_oss ernie4_5_moe minimax_m2",
        LONG,
        dtype=BF16,
    ),
    *_transformers("causal", "deepseek_v3 glm4_moe", LONG, dtype=BF16, settings={"first_k_dense_replace": 1}),
    *_transformers("causal", "gpt_neox gptj falcon opt bloom codegen xglm", LONG, dtype=F16),
    *_transformers("causal", "gpt2 gpt_bigcode biogpt mpt", SHORT),
    *_transformers("causal", "mamba2 lfm2", SHORT, dtype=BF16),
    *_transformers("masked", "bert roberta albert distilbert electra deberta-v2 mobilebert convbert fnet", SHORT),
    *_transformers("masked", "mpnet roformer squeezebert deberta", SHORT, dtype=F16),
    *_transformers("masked", "modernbert", LONG, dtype=BF16),
    *_transformers("masked", "nystromformer", ((16, 510), (12, 384))),
    *_transformers(
        "masked",
        "longformer",
        ((2, 1536), (3, 1024)),
        real=True,
        training=False,
        settings={"max_position_embeddings": 4098},
    ),
    *_transformers("text", "xlnet", SHORT),
    *_transformers("translation", "bart pegasus", SHORT),
    *_transformers("translation", "m2m_100", SHORT, settings={"encoder_layerdrop": 0.0, "decoder_layerdrop": 0.0}),
    *_transformers("translation", "t5 mt5", SHORT, dtype=BF16, settings={"decoder_start_token_id": 0}),
]

_SOUND_AND_SIGHT = [
    *_transformers("speech", "whisper", ((8, 448), (6, 320)), dtype=F16),
    *_transformers("waveform", "wav2vec2 hubert wavlm wav2vec2-conformer", SOUND, training=False),
    *_transformers("image-text", "clip siglip", ((32, 64), (24, 48)), dtype=BF16),
    *_transformers("image", "vit dinov2 dinov3_vit beit", IMAGE_224, dtype=BF16),
    *_transformers("image", "segformer glpn", LARGE_IMAGE),
    *_transformers("image", "cvt poolformer", ANY_IMAGE),
]

_TIMM = [
    *_timm(
        "resnet26d seresnext26d_32x4d resnest14d res2net50_48w_2s skresnet18 ecaresnet26t dla34 regnety_008 "
        "repvgg_a0 ese_vovnet19b_dw selecsls42b dpn68 resnetblur18",
        ANY_IMAGE,
    ),
    *_timm(
        "tf_efficientnet_b0 mixnet_s mobilenetv4_conv_small ghostnet_100 rexnet_100 lcnet_100 cspdarknet53 "
        "hgnetv2_b0 starnet_s1",
        ANY_IMAGE,
        dtype=F16,
        channels_last=True,
    ),
    *_timm(
        "convnextv2_atto dm_nfnet_f0 resnetv2_50x1_bit inception_next_atto focalnet_tiny_srf "
        "edgenext_xx_small mambaout_femto fasternet_t0 pvt_v2_b0 efficientvit_b0",
        ANY_IMAGE,
        dtype=BF16,
        channels_last=True,
    ),
    *_timm("legacy_xception", IMAGE_299),
    *_timm(
        "vit_base_patch16_224 deit3_base_patch16_224 eva02_base_patch14_224 cait_s24_224 xcit_small_12_p16_224",
        IMAGE_224,
        dtype=BF16,
        settings={"depth": 2},
    ),
    *_timm("mixer_b16_224 gmlp_s16_224 resmlp_12_224", IMAGE_224, dtype=F16),
    *_timm("levit_128s pit_s_224 coat_lite_tiny hiera_tiny_224 visformer_small tiny_vit_5m_224", IMAGE_224),
    *_timm("volo_d1_224 nest_tiny davit_tiny", IMAGE_224, training=False),
    *_timm("mobilevit_xs botnet26t_256 halonet26t lambda_resnet26t", IMAGE_256, dtype=F16),
]

_NO_BACKBONE = {"weights_backbone": None}
_TORCHVISION = [
    *_torchvision("alexnet vgg16 resnet18 squeezenet1_1 shufflenet_v2_x1_0 mnasnet1_0", ANY_IMAGE),
    *_torchvision("resnet50 resnext50_32x4d convnext_tiny", ANY_IMAGE, dtype=BF16, channels_last=True),
    *_torchvision("mobilenet_v2 mobilenet_v3_large efficientnet_b0", ANY_IMAGE, dtype=F16, channels_last=True),
    *_torchvision("densenet121 efficientnet_v2_s", ANY_IMAGE, training=False),
    *_torchvision("googlenet", ANY_IMAGE, settings={"init_weights": False}),
    *_torchvision("inception_v3", IMAGE_299, settings={"init_weights": False}),
    *_torchvision("vit_b_16 swin_t swin_v2_t maxvit_t", IMAGE_224, training=False),
    *_torchvision("deeplabv3_resnet50 fcn_resnet50 lraspp_mobilenet_v3_large", LARGE_IMAGE, settings=_NO_BACKBONE),
    *_family("torchvision", "video", "r3d_18 r2plus1d_18", ((8, 112), (6, 128))),
    *_family("torchvision", "video", "s3d", ((8, 224), (6, 256)), training=False),
    *_family(
        "torchvision",
        "detection",
        "fasterrcnn_mobilenet_v3_large_320_fpn ssdlite320_mobilenet_v3_large",
        ((2, 320), (2, 384)),
        real=True,
        training=False,
        settings=_NO_BACKBONE,
    ),
]

ARCHITECTURES = [*_LANGUAGE, *_SOUND_AND_SIGHT, *_TIMM, *_TORCHVISION]
