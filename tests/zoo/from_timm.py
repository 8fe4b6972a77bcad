"""Architectures from timm: a small member of each family, without its repeated blocks."""

import functools

import timm

from zoo.specimen import images, specimen_of, without_repeats

ANY_SIZE = """
    convmixer_768_32 convnext_atto darknet17 dla34 dpn48b edgenext_xx_small efficientvit_b0
    fasternet_t0 fastvit_t8 ghostnet_050 hardcorenas_a hgnetv2_b0 inception_next_atto lcnet_035
    legacy_seresnet18 mambaout_femto mixnet_s mobilenetv4_conv_small_035 mobileone_s0 mobilevit_xxs
    poolformerv2_s12 pvt_v2_b0 regnetx_002 repghostnet_050 repvit_m0_9 res2net50_48w_2s resnest14d
    resnetv2_18 rexnet_100 skresnet18 starnet_s050 swiftformer_xs test_byobnet test_efficientnet
    test_efficientnet_evos test_efficientnet_gn test_nfnet test_resnet tf_efficientnet_cc_b0_4e
    tiny_vit_5m_224 cs3darknet_s resnet10t tinynet_e semnasnet_050 xcit_nano_12_p16_224
"""
# These are built for one size of image, and take it from their settings.
ONE_SIZE = {
    "beit_base_patch16_224": {"depth": 2, "embed_dim": 48},
    "cait_xxs24_224": {"depth": 2},
    "coat_lite_tiny": {"serial_depths": [1] * 4},
    "convit_tiny": {"depth": 2, "local_up_to_layer": 1},
    "deit_tiny_distilled_patch16_224": {"depth": 2},
    "eva02_tiny_patch14_224": {"depth": 2, "patch_size": 16},
    "gmlp_ti16_224": {},
    "hiera_tiny_224": {"stages": (1, 1, 1, 1), "embed_dim": 16},
    "mixer_s16_224": {},
    "vit_small_patch16_rope_224": {"depth": 2},
    "pit_ti_224": {},
    "swin_tiny_patch4_window7_224": {"depths": (2, 1), "num_heads": (3, 6), "window_size": 4},
    "test_vit": {"depth": 2},
    "tnt_s_patch16_224": {"depth": 2},
    "visformer_tiny": {},
    "vit_relpos_small_patch16_224": {"depth": 2},
}


def classifier(name, sides, **settings):
    model = without_repeats(timm.create_model(name, num_classes=10, **settings))
    return specimen_of(model, images(sides))


MAKERS = {name: functools.partial(classifier, name, (64, 96, 128)) for name in ANY_SIZE.split()}
# Its last maps would be one pixel, and a batch norm of two values is all rounding.
MAKERS["shvit_s1"] = functools.partial(classifier, "shvit_s1", (128, 192, 256))
MAKERS |= {
    name: functools.partial(classifier, name, (64, 64, 64), img_size=64, **settings)
    for name, settings in ONE_SIZE.items()
}
