"""How the names of recordings end, for finding them in folders."""

_AUDIO = (
    "722 aac ac3 adts aif aifc aiff al alac amr ape au awb bwf caf dff dsf dss dts eac3 ec3 flac g722 g729 "
    "gsm m4a m4b m4r mka mp1 mp2 mp3 mpa mpc mpga oga ogg oma opus qcp ra rf64 shn sln snd sph spx tak tta "
    "ul voc w64 wav wave weba wma wv"
)
_VIDEO = (
    "3g2 3ga 3gp 3gpp asf avi divx dv f4a f4v flv m2t m2ts m4v mkv mov mp4 mpe mpeg mpg mts mxf nut ogm ogv "
    "qt rm rmvb ts vob webm wmv wtv"
)
MEDIA_SUFFIXES = frozenset("." + extension for extension in f"{_AUDIO} {_VIDEO}".split())
