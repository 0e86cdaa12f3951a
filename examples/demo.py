"""Translate a few sentences with the bundled system: plain beam search, then the noisy channel."""

import nc

SENTENCES = [
    "Wo ist der Bahnhof?",
    "Ich habe meinen Regenschirm im Zug vergessen.",
    "Leider kann ich mich nicht mehr an den Namen des Hotels erinnern.",
    "Der Arzt hat mir geraten, weniger Salz zu essen und mehr zu schlafen.",
    "Ich bin müde. Es war ein langer Tag. Gute Nacht!",
]

system = nc.System.load()
plain = system.translate(SENTENCES, mode="direct")
noisy = system.translate(SENTENCES)
for sentence, first, second in zip(SENTENCES, plain, noisy, strict=True):
    print(f"{sentence}\n  plain beam:     {first.text}\n  noisy channel:  {second.text}\n")
