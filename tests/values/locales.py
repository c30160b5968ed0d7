"""The locales whose own formats, as Babel prints them, are read back."""

from babel.numbers import get_territory_currencies

LOCALES = """
    en_US en_GB en_IN en_ZA en_CA en_AU de_DE de_AT de_CH fr_FR fr_CA fr_CH fr_TN nl_NL es_ES es_MX
    es_CL es_PE ca_ES pt_BR pt_PT it_IT sv_SE nb_NO da_DK fi_FI is_IS pl_PL cs_CZ hr_HR hu_HU ro_RO
    bg_BG lt_LT el_GR tr_TR ru_RU uk_UA he_IL ar_EG ar_KW ar_JO hi_IN th_TH vi_VN id_ID ms_MY ja_JP
    ko_KR zh_CN zh_TW
""".split()


def currency_of(locale):
    return get_territory_currencies(locale[-2:])[-1]
