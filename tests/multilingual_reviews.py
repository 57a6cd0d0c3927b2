"""Model-written reviews in several languages."""

import random

import pandas as pd

REVIEWS_BY_LANGUAGE = {
    "ar": "المنتج سيء جدا ولا أنصح بشرائه",
    "cs": "Zboží přišlo rozbité a nikdo mi nechce vrátit peníze.",
    "de": "Das Zimmer war schmutzig und das Personal unfreundlich.",
    "el": "Το φαγητό ήταν κρύο και το προσωπικό αγενές.",
    "es": "El producto llegó roto y nadie me devuelve el dinero.",
    "fi": "Tuote oli rikki eikä asiakaspalvelu vastannut koskaan.",
    "fr": "Je ne suis pas du tout contente de cet achat.",
    "hi": "खाना बहुत खराब था और सेवा भी धीमी थी",
    "id": "Barangnya rusak dan penjual tidak mau bertanggung jawab.",
    "it": "La camera era sporca e il personale molto scortese.",
    "ja": "とても美味しかったです。",
    "ko": "배송도 빠르고 품질도 좋아요",
    "nl": "Het eten was koud en de bediening erg traag.",
    "pl": "Produkt zepsuł się po tygodniu, nie polecam nikomu.",
    "pt": "O produto chegou quebrado e ninguém responde.",
    "ru": "Очень плохое качество, не советую.",
    "sv": "Maten var kall och personalen var mycket otrevlig.",
    "sw": "Chakula kilikuwa kizuri sana na huduma ilikuwa ya haraka.",
    "th": "อาหารอร่อยมาก บริการดี",
    "tr": "Ürün çok kötü, kesinlikle tavsiye etmiyorum.",
    "uk": "Дуже погана якість, не раджу це купувати.",
    "vi": "Sản phẩm rất tốt và giao hàng nhanh.",
    "zh": "这个产品质量很差，不要买。",
}
GERMAN = REVIEWS_BY_LANGUAGE["de"]
GERMAN_ERROR = "text is in an unsupported language: German (de)"
ZULU = "Ukudla bekumnandi kakhulu futhi abasebenzi babenomusa, ngizobuya ngokushesha."

# For each language: the subjects, and the predicates of each label.
PHRASES = {
    "de": (
        ["Das Zimmer", "Das Essen", "Der Kundendienst", "Die Lieferung", "Unser Frühstück"],
        {
            "positive": ["war wirklich sehr gut", "hat uns ausgezeichnet gefallen"],
            "negative": ["war leider ziemlich schlecht", "hat uns schrecklich enttäuscht"],
        },
    ),
    "zu": (  # a language that the detector lacks
        ["Ukudla kwabo", "Igumbi lethu", "Abasebenzi bonke", "Umkhiqizo wami", "Isevisi yabo"],
        {
            "positive": ["kumnandi kakhulu ngiyabonga", "ngiyakuthanda ngempela kuhle"],
            "negative": ["kubi kakhulu ngidumele", "angikuthandi neze kuphukile"],
        },
    ),
}


def make_reviews_in(language, row_count, seed=0):
    generator = random.Random(seed)
    subjects, predicates = PHRASES[language]
    records = []
    for index in range(row_count):
        label = generator.choice(sorted(predicates))
        subject, predicate = generator.choice(subjects), generator.choice(predicates[label])
        records.append((index, f"{subject} {predicate} ({seed}-{index}).", label))
    return pd.DataFrame(records, columns=["id", "text", "label"])
