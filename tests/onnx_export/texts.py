"""Texts that exercise each rule of the tokenizer."""

TOKENIZER_CASES = [
    "Don't buy: it’s rock'n'roll, l'amour, o'clock, 'quoted', we´ve",
    "ÉCOLE e\u0301cole Straße ΟΔΟΣ İstanbul ﬁne Ｗｉｄｅ Brand™ 1½",
    "no\xadwhere zero\u200bwidth ❤️ 👍🏽 👨‍👩‍👧",
    "很好吃 とてもいい อร่อย 맛있어요 очень хорошо",
    "a<br>b<BR />c <p class='x'>d</p> un<b>believ</b>able <sigh> a<b and c>d",
    "[b]bold[/b] [url=https://example.com]link[/url] [h1]x[/h1]y [sic]",
    "a<!-- hidden -->b <script>alert(1)</script>c <style>p {}</style> <!DOCTYPE html>",
    "it&#39;s &quot;fine&quot; &amp;amp; caf&eacute; &Uuml;ber&nbsp;x &lt;br&gt; &#x27; AT&T",
    "love <3 <333 </3 <3 days <30 <3.5 &lt;3",
    "unbelievablyy greatt zzzzqx thexq [UNK] [PAD] ##ing",
]
