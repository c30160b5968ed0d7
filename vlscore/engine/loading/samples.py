"""The sample conversations that `int4` is calibrated on.

All of it is made up, and nothing is measured on it. Variety matters, and truth does not. Any change
here changes `int4`'s answers.
"""

# ruff: noqa: RUF001

import random
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

_SIDE = 512


class Sample(NamedTuple):
    """A question and its answer, about a page, a scene or no picture."""

    question: str
    answer: str
    page: str = ""  # the text that its picture shows
    scene: int = 0  # or else the seed of a picture of coloured shapes

    def draw(self) -> Image.Image | None:
        if self.page:
            return _draw_page(self.page)
        return _draw_scene(self.scene) if self.scene else None


def _draw_page(text: str) -> Image.Image:
    image = Image.new("RGB", (_SIDE, _SIDE), "white")
    ImageDraw.Draw(image).text((24, 32), text, "black", ImageFont.load_default(20), spacing=18)
    return image


def _draw_scene(seed: int) -> Image.Image:
    """Shapes on a blurred background, which stand in for a photo."""
    chance = random.Random(seed)
    background = Image.frombytes("RGB", (6, 6), chance.randbytes(3 * 6 * 6))
    image = background.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(image)
    for _ in range(6):
        x, y, *corners = (chance.randrange(_SIDE) for _ in range(8))
        draw.polygon(corners, tuple(chance.randbytes(3)))
        draw.ellipse((x - 60, y - 35, x + 60, y + 35), tuple(chance.randbytes(3)))
    return image


_RECEIPT = """\
NORTHGATE HARDWARE & GARDEN LTD
Unit 7, 152 Quarry Road, Leeds LS6 2QP
Tel 0113 496 0871  VAT No GB 204 5519 63
SALES RECEIPT  #0093-55172
27/08/2021 16:42  Till 3
2 x WOOD SCREWS 4X40  3.85  7.70
1 x MASKING TAPE 24MM  2.19
3 x COMPOST 50L  6.50  19.50
SUBTOTAL 29.39  DISCOUNT -1.95
TOTAL DUE 27.44  incl. VAT 20% 4.57
CASH 30.00  CHANGE 2.56"""
_GERMAN_INVOICE = """\
Brückner Elektrotechnik GmbH
Lindenallee 48, 04177 Leipzig
Rechnung Nr. RE-2024/0786 vom 03.11.2024
Kundennummer: K-66120
Wartung der Schaltanlage, 6,5 Std.  552,50
Leitungsschutzschalter B16, 12 Stk.  94,80
Nettobetrag 647,30 EUR
zzgl. 19 % Umsatzsteuer 122,99 EUR
Gesamtbetrag 770,29 EUR
Zahlbar innerhalb von 30 Tagen ohne Abzug."""
_PAPER = """\
3.2 Sediment transport
Samples were collected weekly at four stations
between April and October (Table 2).
Station  Depth (m)  Load (mg/L)  Change
Upper weir  1.8  46.2  +12%
Old mill  3.4  118.7  -5%
Estuary  9.0  305.1  +31%
The load rises with discharge, as Fig. 4 shows."""
_STATEMENT = """\
Meridian Freight Services Inc.
Bill to: Oakhollow Dental Clinic
8841 W Canyon Blvd, Tucson, AZ 85743
Statement date: Feb 9, 2023   PO 7730-B
Pallet delivery, 415 lb   $1,268.00
Fuel surcharge   $96.35
Balance: $1,364.35   Terms: Net 45"""

SAMPLES = (
    Sample(
        question=f"""\
The text of the page:
{_RECEIPT}

Fill in this JSON schema: {{"type": "object", "properties": {{"seller": {{"type": "string"}}, \
"issued": {{"type": "string", "format": "date"}}, "items": {{"type": "array"}}, \
"amount_paid": {{"type": "number"}}}}, "required": ["seller"]}}""",
        answer="""\
{"seller": "NORTHGATE HARDWARE & GARDEN LTD", "issued": "2021-08-27", "items": \
[{"description": "WOOD SCREWS 4X40", "quantity": 2, "unit_price": 3.85}, {"description": \
"COMPOST 50L", "quantity": 3, "amount": 19.50}], "tax_id": "GB 204 5519 63", "due": null, \
"is_refund": false, "amount_paid": 27.44}""",
        page=_RECEIPT,
    ),
    Sample(
        question="Transcribe every line, then say in English who must be paid and how much.",
        answer=f"""\
{_GERMAN_INVOICE}

This is a German bill for maintenance work. The customer owes Brückner Elektrotechnik GmbH \
€770.29, which includes tax, and has thirty days to pay.""",
        page=_GERMAN_INVOICE,
    ),
    Sample(
        question="Convert this page to Markdown.",
        answer="""\
## 3.2 Sediment transport

Samples were collected weekly at four stations between April and October (**Table 2**).

| Station | Depth (m) | Load (mg/L) | Change |
|---|---|---|---|
| Upper weir | 1.8 | 46.2 | +12% |
| Old mill | 3.4 | 118.7 | -5% |

<table><tr><th>Station</th><th \
colspan="2">Load</th></tr><tr><td>Estuary</td><td>9.0</td><td>305.1</td></tr></table>

The load rises with discharge, as Fig. 4 shows: $C = a Q^{b}$, where $b \\approx 1.6$ and

$$\\sigma^2 = \\frac{1}{n-1} \\sum_{i=1}^{n} (x_i - \\bar{x})^2$$""",
        page=_PAPER,
    ),
    Sample(
        question="What can you see here? Where is the largest shape?",
        answer="""\
The picture is an abstract composition of overlapping ovals and triangles in many colours, \
set against a softly blurred background. There are no people, animals or buildings in it, and \
no writing is visible. Some edges are sharp, while others fade into green, purple and orange \
patches, which gives an impression of depth. The largest shape lies slightly left of the \
centre:

```json
[{"bbox_2d": [137, 260, 584, 791], "label": "triangle"}]
```""",
        scene=1,
    ),
    Sample(
        question="""\
Suggest three photographs that would suit the same wall, with a caption for each.""",
        answer="""\
Certainly! Here are a few ideas:

1. **Market morning.** An elderly woman in a yellow raincoat is arranging apples on a wooden \
stall. Behind her, two children wait beside a bicycle, and a brown dog sleeps under the table.
2. **Harbour at dusk.** Several fishing boats float on calm water. The sky is mostly cloudy, \
with snow-covered mountains in the distance and a lighthouse on the right-hand side.
3. **The workshop.** A close-up of a man's hands as he repairs a silver watch. He wears \
glasses and a striped shirt, and appears to be concentrating. Tools, a lamp and a cup of \
coffee fill the foreground.

Overall, warm lighting and simple frames would make the room feel welcoming.""",
        scene=2,
    ),
    Sample(
        question="""\
Who sent this, on which day, and what is the balance? Is it a contract, a letter or a bill? \
Answer briefly.""",
        answer="""\
Meridian Freight Services Inc.
Feb 9, 2023
$1,364.35
It is a bill. No, it has not been signed, and the page does not give a bank account.""",
        page=_STATEMENT,
    ),
    Sample(
        question="Tell me a tale about a lighthouse keeper's daughter.",
        answer="""\
Every winter, when the storms closed the road to the village, Ilse counted the ships. She had \
never been farther than the headland, but she knew each vessel by its lights, and she dreamed \
of the cities they were bound for.

One night the great lamp went out. Her father lay ill with a fever, so she climbed the \
hundred steps alone, her heart pounding. "Don't be afraid," she whispered to herself. "You've \
watched him do it a thousand times." Her fingers were numb, and the first match broke. \
Suddenly, through the rain, she heard a bell, terribly close to the rocks.

At last the flame caught. Years later, a grey-haired captain came to thank whoever had saved \
his crew, and he could hardly believe what they told him. From that day on, she decided, \
nothing would seem too far away.""",
    ),
    Sample(
        question="""\
Summarise the clause, and work out the fee for 18 days on 4,250.

"12.4 Unless otherwise agreed in writing, the Supplier shall not be liable for indirect or \
consequential loss. Overdue sums bear interest at 8 per cent a year, and either party may \
terminate this Agreement on ninety (90) days' notice.\"""",
        answer="""\
Let me think step by step. The clause limits the supplier's liability, charges interest on \
late payments, and allows both sides to end the contract. However, it doesn't say whether \
interest compounds, so I will assume that it is simple.

- Yearly interest: 4250 × 0.08 = 340
- For 18 days: 340 × 18 / 365 ≈ 16.77

Therefore, the answer is **16.77**. In Python:

```python
def late_fee(amount: float, days: int, rate=0.08):
    if days <= 0:
        return 0.0
    return round(amount * rate * days / 365, 2)
```""",
    ),
    Sample(
        question="""\
请把这条通知翻译成几种语言：您的订单已于五月十二日发货，预计三个工作日内送达。\
如需开具增值税发票，请提供公司名称和纳税人识别号。""",
        answer="""\
好的，下面是各种语言的译文。请注意，日期和金额的写法因国家而异。

Français : Votre commande a été expédiée le 12 mai et devrait arriver sous trois jours \
ouvrés. La facture est jointe à ce message.
Español: Su pedido salió ayer de nuestro almacén. Si necesita una factura, indíquenos el \
nombre de la empresa.
Italiano: Grazie per l'acquisto, il pagamento è stato ricevuto.
Nederlands: Wij verzoeken u het bedrag binnen veertien dagen over te maken.
Português: A entrega não será cobrada.
Русский: Ваш заказ отправлен, счёт прилагается.
日本語：ご注文の商品を発送しました。請求書をご確認ください。
한국어: 주문하신 상품이 발송되었습니다.
العربية: تم شحن طلبك اليوم.""",
    ),
    Sample(
        question="""\
Explain how vaccines, inflation and databases work, in a short paragraph each.""",
        answer="""\
A vaccine trains the immune system to recognize a virus or bacterium without causing the \
disease. White blood cells produce antibodies, and memory cells remain for years, so that \
patients respond faster to a real infection.

Inflation is a general increase in prices. According to most economists, it occurs when \
demand grows more quickly than supply. Central banks, such as the Federal Reserve in the \
United States, typically raise interest rates in response; during the 1970s, that policy also \
led to higher unemployment.

A database stores records in tables and uses indexes to find them efficiently. For example, \
`SELECT name FROM users WHERE id = 5;` reads only a few blocks from disk. Transactions ensure \
that changes are either applied completely or not at all, even if the server's power fails.""",
    ),
)
