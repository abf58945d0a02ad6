# The sample crawl. A model wrote every page for this project, and gave the scores; no site here exists.
# `expect` is the reason for which a page is dropped, `cuts` and `masks` what happens to one that stays.
- url: https://naturkunde.example/photosynthese
  score: 4
  title: Wie Pflanzen aus Licht Zucker machen
  text: |
    Unter Photosynthese versteht man den Vorgang, bei dem grüne Pflanzen aus Wasser und Kohlenstoffdioxid Zucker bilden. Die dafür nötige Energie liefert das Sonnenlicht. Sie wird von einem Farbstoff aufgenommen, den man als Chlorophyll bezeichnet und der in den Zellen der Blätter enthalten ist.
    Das Wasser gelangt über die Wurzeln in die Pflanze, während das Gas durch winzige Öffnungen an der Unterseite der Blätter einströmt. Bei der Reaktion entsteht außerdem Sauerstoff, der an die Luft abgegeben wird. Menschen und Tiere benötigen ihn zum Atmen.
    Wie schnell der Vorgang abläuft, hängt von mehreren Faktoren ab, beispielsweise von der Temperatur und der Stärke des Lichts. Deshalb wachsen viele Arten im Schatten deutlich langsamer. Den Zucker speichert die Pflanze häufig als Stärke, etwa in den Knollen der Kartoffel.
- url: https://naturkunde.example/wasserkreislauf
  score: 4
  title: Der Kreislauf des Wassers
  text: |
    Das Wasser der Erde geht nicht verloren, sondern wechselt ständig seinen Ort und seinen Zustand. Wenn die Sonne Meere und Seen erwärmt, verdunstet ein Teil davon. Der Wasserdampf steigt mit der warmen Luft auf und kühlt in der Höhe ab.
    Kalte Luft kann weniger Dampf aufnehmen als warme. Dadurch bilden sich kleine Tropfen, aus denen Wolken entstehen. Diesen Vorgang nennt man Kondensation. Werden die Tropfen zu schwer, fallen sie als Regen oder Schnee zu Boden.
    Ein Teil des Niederschlags versickert und wird zu Grundwasser, ein anderer fließt über Bäche und Flüsse ins Meer zurück. Wissenschaftler gehen davon aus, dass der Klimawandel diesen Kreislauf beschleunigt. Die Folgen sind zum Beispiel stärkere Regenfälle in manchen Regionen und längere Dürren in anderen.
- url: https://geschichte.example/buchdruck
  score: 3
  title: Warum der Buchdruck Europa veränderte
  text: |
    Bis in das 15. Jahrhundert wurden Bücher in Europa von Hand abgeschrieben. Das dauerte oft Monate, sodass sich nur Klöster, Fürsten und reiche Bürger eine Bibliothek leisten konnten. Um 1450 entwickelte Johannes Gutenberg in Mainz ein Verfahren mit beweglichen Buchstaben aus Metall.
    Die einzelnen Lettern wurden zu Seiten zusammengesetzt, eingefärbt und mit einer Presse auf Papier gedruckt. Danach ließen sie sich erneut verwenden. Dadurch sanken die Preise, und immer mehr Menschen lernten lesen.
    Die Folgen für die Gesellschaft waren erheblich. Wissenschaftliche Erkenntnisse verbreiteten sich schneller, und auch die Reformation wäre ohne gedruckte Flugschriften kaum möglich gewesen. Historiker bezeichnen die Erfindung daher als eine der wichtigsten Ursachen für den Übergang vom Mittelalter zur Neuzeit.
- url: https://politik-lernen.example/gewaltenteilung
  score: 4
  title: Was bedeutet Gewaltenteilung?
  text: |
    In einer Demokratie ist die Macht des Staates auf mehrere Organe verteilt. Man unterscheidet drei Bereiche: Das Parlament beschließt die Gesetze, die Regierung und die Verwaltung führen sie aus, und unabhängige Gerichte entscheiden, ob sie eingehalten wurden.
    Der Grund für diese Aufteilung ist die Erfahrung, dass Macht häufig missbraucht wird, wenn niemand sie kontrolliert. In Deutschland ist das Prinzip deshalb im Grundgesetz festgelegt. Das Bundesverfassungsgericht kann beispielsweise ein Gesetz aufheben, wenn es gegen die Grundrechte der Bürger verstößt.
    Vollständig getrennt sind die Gewalten allerdings nicht, denn die Mehrheit des Bundestages wählt den Kanzler. Die Kontrolle der Regierung ist daher vor allem eine Aufgabe der Opposition. Auch freie Medien spielen dabei eine wichtige Rolle.
- url: https://gesundheit.example/immunsystem
  score: 3
  title: So wehrt der Körper Krankheiten ab
  text: |
    Das Immunsystem schützt den Körper vor Bakterien, Viren und anderen Erregern. Die erste Barriere bilden die Haut und die Schleimhäute. Gelangt dennoch ein Erreger in den Körper, wird er meist von sogenannten Fresszellen erkannt und zerstört.
    Reicht das nicht aus, bilden bestimmte weiße Blutkörperchen Antikörper, die genau zu diesem Erreger passen. Das dauert in der Regel einige Tage, in denen Symptome wie Fieber auftreten können. Nach der Infektion bleiben Gedächtniszellen zurück, sodass die Abwehr beim nächsten Mal schneller reagiert.
    Auf dieser Eigenschaft beruht auch die Wirkung einer Impfung. Sie enthält harmlose Bestandteile des Erregers, an denen das Immunsystem lernen kann. Studien zeigen, dass dadurch das Risiko einer schweren Erkrankung deutlich sinkt.
- url: https://physik.example/strom
  score: 4
  title: Spannung, Stromstärke und Widerstand
  text: |
    Elektrischer Strom entsteht, wenn sich geladene Teilchen in eine gemeinsame Richtung bewegen. In einem Draht aus Metall sind das die Elektronen. Angetrieben werden sie von der Spannung, die zum Beispiel eine Batterie liefert und die in Volt gemessen wird.
    Die Stromstärke gibt an, wie viel Ladung in einer Sekunde durch den Leiter fließt. Sie hängt nicht nur von der Spannung ab, sondern auch vom Widerstand. Je länger und dünner ein Draht ist, desto stärker werden die Elektronen gebremst. Dabei wird ein Teil der Energie in Wärme umgewandelt.
    Diesen Zusammenhang beschreibt das ohmsche Gesetz: Verdoppelt man die Spannung, so verdoppelt sich bei gleichem Widerstand auch die Stromstärke. Mit einem einfachen Versuch lässt sich das im Unterricht überprüfen.
- url: https://wirtschaft.example/inflation
  score: 3
  title: Wie Inflation entsteht
  text: |
    Von Inflation spricht man, wenn die Preise für Waren und Dienstleistungen über längere Zeit steigen. Das Geld verliert dadurch an Wert, weil man für denselben Betrag weniger kaufen kann. Gemessen wird die Entwicklung anhand von Gütern, die ein durchschnittlicher Haushalt verbraucht.
    Die Ursachen sind unterschiedlich. Wenn die Nachfrage größer ist als das Angebot, können Unternehmen höhere Preise verlangen. Aber auch steigende Kosten für Energie oder Rohstoffe führen dazu, dass viele Produkte teurer werden. Besonders betroffen sind Menschen mit geringem Einkommen.
    Die Zentralbank versucht deshalb, die Preise stabil zu halten. Erhöht sie die Zinsen, werden weniger Kredite aufgenommen, und die Nachfrage sinkt. Allerdings kann diese Maßnahme auch das Wachstum der Wirtschaft bremsen.
- url: https://erdkunde.example/vulkane
  score: 3
  title: Wo Vulkane entstehen
  text: |
    Die äußere Hülle der Erde besteht aus großen Platten, die sich jedes Jahr um wenige Zentimeter bewegen. An ihren Grenzen treten die meisten Erdbeben und Vulkane auf. Schiebt sich eine Platte unter eine andere, schmilzt in der Tiefe ein Teil des Gesteins.
    Diese Schmelze wird als Magma bezeichnet. Da sie leichter ist als ihre Umgebung, steigt sie auf und sammelt sich in Kammern. Wird der Druck der enthaltenen Gase zu groß, kommt es zu einem Ausbruch. An der Oberfläche nennt man das flüssige Gestein Lava.
    Trotz der Gefahr leben weltweit viele Menschen in der Nähe von Vulkanen, denn die Böden sind dort besonders fruchtbar. Forscher messen deshalb ständig Erschütterungen und Gase, um die Bevölkerung rechtzeitig warnen zu können.
- url: https://tierwelt.example/bienen
  score: 3
  title: Das Leben der Wildbienen
  text: |
    In Deutschland kommen mehr als 500 Arten von Wildbienen vor. Im Gegensatz zur Honigbiene bilden die meisten von ihnen keinen Staat, sondern leben allein. Das Weibchen legt seine Eier in Gänge im Boden oder in totes Holz und versorgt jede Larve mit Pollen.
    Beim Sammeln der Nahrung bestäuben die Tiere zahlreiche Pflanzen. Dadurch sind sie für die Natur und für die Landwirtschaft von großer Bedeutung. Manche Arten sind dabei auf eine einzige Pflanze angewiesen und verschwinden, wenn diese fehlt.
    Etwa die Hälfte der Arten gilt inzwischen als gefährdet. Als Ursachen nennen Fachleute den Verlust von Lebensräumen sowie den Einsatz von Giften auf den Feldern. Schon ungemähte Wiesen und offene Sandflächen können zu ihrem Schutz beitragen.
- url: https://mathe.example/primzahlen
  score: 4
  title: Primzahlen und ihre Bedeutung
  text: |
    Eine Primzahl ist eine natürliche Zahl, die genau zwei Teiler hat, nämlich die Eins und sich selbst. Beispiele sind die Zahlen 2, 3, 5 und 7. Jede größere Zahl, die keine Primzahl ist, lässt sich als Produkt von Primzahlen schreiben.
    Bereits in der Antike wurde bewiesen, dass es unendlich viele davon gibt. Dazu nimmt man an, die Liste sei vollständig, multipliziert alle Einträge und zählt eins hinzu. Das Ergebnis ist durch keine Zahl der Liste teilbar. Daher muss es eine weitere Primzahl geben.
    Heute werden diese Erkenntnisse verwendet, um Daten zu verschlüsseln. Zwei sehr große Primzahlen lassen sich leicht multiplizieren, während die Zerlegung des Ergebnisses selbst für Computer äußerst schwierig ist. Auf diesem Unterschied beruhen verschiedene Verfahren im Internet.
- url: https://sprache.example/dialekte
  score: 3
  title: Woher die Dialekte kommen
  text: |
    Als Dialekt bezeichnet man eine Form der Sprache, die nur in einer bestimmten Region gesprochen wird. Die deutschen Dialekte sind älter als die Standardsprache. Sie entstanden, weil die Menschen früher selten weit reisten und sich die Aussprache in jeder Gegend unterschiedlich entwickelte.
    Eine wichtige Grenze verläuft zwischen dem Norden und dem Süden. Im frühen Mittelalter veränderten sich im Süden mehrere Laute, sodass aus „Water“ das Wort „Wasser“ wurde. Der Norden behielt dagegen die alten Formen, die dem Englischen bis heute ähneln.
    Durch Schule und Medien ist der Gebrauch der Mundarten seit dem 20. Jahrhundert zurückgegangen. In der Schweiz und in Österreich spielen sie im Alltag jedoch weiterhin eine große Rolle. Untersuchungen zeigen, dass Kinder beide Formen problemlos nebeneinander lernen können.
- url: https://astronomie.example/jahreszeiten
  score: 4
  title: Warum es Jahreszeiten gibt
  encoding: cp1252
  text: |
    Viele Menschen glauben, dass es im Sommer warm ist, weil die Erde der Sonne dann näher steht. Tatsächlich liegt die Ursache jedoch in der Neigung der Erdachse. Sie beträgt etwa 23 Grad und zeigt während des gesamten Umlaufs in dieselbe Richtung.
    Ist die nördliche Hälfte der Erde der Sonne zugewandt, treffen die Strahlen dort steiler auf den Boden. Dieselbe Menge an Energie verteilt sich dadurch auf eine kleinere Fläche. Außerdem sind die Tage länger, sodass die Temperaturen steigen.
    Auf der südlichen Hälfte herrscht zur gleichen Zeit Winter. In der Nähe des Äquators sind die Unterschiede dagegen gering. Dort unterscheidet man häufig nur zwischen einer Regenzeit und einer Trockenzeit.
- url: https://stadtblatt.example/radweg
  score: 1
  title: Stadtrat streitet über neuen Radweg
  text: |
    Der geplante Radweg am Mühlbach wird teurer als gedacht. Wie die Verwaltung am Dienstag mitteilte, steigen die Kosten auf rund 1,4 Millionen Euro. Grund dafür sei der weiche Boden am Ufer, der zunächst befestigt werden müsse.
    Die Opposition kritisierte, dass die Untersuchung des Geländes zu spät erfolgt sei. Die Mehrheit will dennoch an dem Vorhaben festhalten, weil viele Kinder die Strecke als Schulweg nutzen. Nach Angaben der Polizei kam es dort im vergangenen Jahr zu elf Unfällen. Die Entscheidung soll am 14.03.2090 fallen.
- url: https://gartenzeit.example/kompost
  score: 2
  title: Kompost richtig anlegen
  text: |
    Aus Küchenresten und Laub wird in einem Jahr gute Erde. Stellen Sie den Behälter in den Halbschatten und lassen Sie ihn unten offen, damit Würmer einwandern können. Ganz nach unten kommen grobe Zweige, darüber abwechselnd feuchte und trockene Schichten.
    Gekochtes und Fleisch gehören nicht hinein, denn sie locken Ratten an. Riecht der Haufen faulig, fehlt ihm meist Luft. Dann hilft es, ihn umzusetzen und etwas Stroh unterzumischen. Fertigen Kompost erkennen Sie daran, dass er dunkel ist und nach Waldboden duftet.
- url: https://technik-heute.example/waermepumpe
  score: 2
  title: Lohnt sich eine Wärmepumpe im Altbau?
  text: |
    Immer mehr Hausbesitzer denken über eine neue Heizung nach. Eine Wärmepumpe holt Wärme aus der Außenluft und braucht dafür Strom. Im Altbau lohnt sie sich vor allem dann, wenn die Heizkörper groß genug sind und das Dach gedämmt ist.
    Ob das eigene Haus geeignet ist, zeigt ein einfacher Test im Winter: Man stellt die alte Heizung auf 50 Grad ein und wartet ein paar Tage. Bleibt es in allen Räumen warm, stehen die Chancen gut. Vor dem Kauf sollte man trotzdem mehrere Angebote einholen.
- url: https://wandern.example/hochmoor
  score: 1
  title: Ein Tag im Hochmoor
  cuts: [keyword_line, digit_line, capital_line, short_lines, repeated_line]
  text: |
    Wir sind früh aufgebrochen, als über den Wiesen noch der Nebel lag. Der Weg führt zuerst durch einen Fichtenwald und dann auf Holzbohlen mitten durch das Moor. Links und rechts wachsen Wollgras und Sonnentau, der mit seinen klebrigen Blättern kleine Fliegen fängt.
    Auf einer Tafel lesen wir, dass die Schicht aus Torf in jedem Jahr nur um einen Millimeter wächst. Was hier unter unseren Füßen liegt, hat also mehrere tausend Jahre gebraucht. Früher haben die Bauern den Torf gestochen und im Winter verheizt, heute steht das ganze Gebiet unter Schutz.
    Bitte auf dem Steg bleiben.
    Bitte auf dem Steg bleiben.
    Nach zwei Stunden erreichen wir den Aussichtsturm. Von oben sieht man die dunklen Tümpel, in denen sich die Wolken spiegeln, und mit etwas Glück auch einen Kranich. Wir hatten keines, dafür aber belegte Brote und heißen Tee im Rucksack.
    Der Rückweg ist etwas länger und führt an einem alten Forsthaus vorbei, in dem es am Wochenende Kuchen gibt. Feste Schuhe sind auf der ganzen Strecke zu empfehlen, denn das Holz wird bei Regen sehr glatt. Mit Kindern sollte man für die Runde gut vier Stunden einplanen, und im Sommer ein Mittel gegen die Mücken nicht vergessen.
    12 / 48
    JETZT MITMACHEN
    Wetter
    Karte
    Anreise
    Ihr Browser speichert Cookies.
- url: https://tsv-unterfeld.example/spielbericht
  score: 0
  title: Später Ausgleich im Derby
  text: |
    Unsere erste Mannschaft hat am Sonntag vor 180 Zuschauern einen Punkt gerettet. Nach einem frühen Gegentor lief lange nicht viel zusammen, und zur Pause war der Rückstand auch verdient. Der Trainer stellte um und brachte zwei frische Stürmer.
    In der 88. Minute war es dann so weit: Nach einer Ecke sprang der Ball an den Pfosten und von dort ins Tor. Am nächsten Samstag geht es auswärts weiter, der Bus fährt um 13 Uhr am Vereinsheim ab. Wir freuen uns über jeden, der mitkommt!
- url: https://kochtopf.example/linsensuppe
  score: 1
  title: Linsensuppe wie bei Oma
  text: |
    Wenn es draußen kalt wird, gibt es bei uns jede Woche einen großen Topf davon. Ihr braucht nur Linsen, zwei Möhren, eine Stange Lauch und ein paar Kartoffeln. Das Gemüse schneide ich klein und brate es kurz in etwas Öl an.
    Dann kommen die Linsen und die Brühe dazu, und alles darf eine gute halbe Stunde köcheln. Erst ganz am Schluss gebe ich Salz und einen Schuss Essig hinein. Am nächsten Tag schmeckt die Suppe übrigens noch besser. Lasst es euch schmecken!
- url: https://musikschule.example/anmeldung
  score: 0
  title: Anmeldung zum neuen Schuljahr
  masks: [email, phone, iban, credit_card, ip]
  text: |
    Ab sofort nehmen wir wieder Anmeldungen für Klavier, Geige und Blockflöte an. Schreiben Sie uns an buero@musikschule.example oder rufen Sie unter 030 23125 400 an. Das Büro ist von 09.00 - 12.30 Uhr besetzt. Der Unterricht findet einmal in der Woche statt, allein oder in einer kleinen Gruppe, und für das erste halbe Jahr können Sie bei uns ein Instrument ausleihen. Wer noch unsicher ist, darf vorher gern zu einer Probestunde kommen.
    Die Gebühr von 64,50 Euro überweisen Sie bitte bis zum 01.09.2090 auf das Konto DE89 3704 0044 0532 0130 00. Im Formular steht als Beispiel die Karte 4111 1111 1111 1111, die Sie durch Ihre eigene ersetzen. Wenn die Seite nicht lädt, erreichen Sie unseren Server auch unter 203.0.113.57 im Netz.
- url: https://geldtipps.example/sparplan
  score: 1
  title: Sparen mit kleinen Beträgen
  text: |
    Wer jeden Monat einen festen Betrag zurücklegt, kommt mit der Zeit auf eine ordentliche Summe. Am einfachsten geht das mit einem Dauerauftrag, der gleich nach dem Gehalt ausgeführt wird. So gerät man gar nicht erst in Versuchung, das Geld auszugeben.
  append: &disclaimer |
    Alle Angaben auf dieser Seite dienen allein der allgemeinen Unterrichtung und sind keine Empfehlung, ein bestimmtes Wertpapier zu kaufen oder zu verkaufen. Wir stellen die Inhalte mit großer Sorgfalt zusammen, können aber nicht dafür einstehen, dass sie vollständig und auf dem neuesten Stand sind. Kurse aus der Vergangenheit sagen nichts darüber aus, wie sich eine Anlage künftig entwickelt. Jede Anlage kann an Wert verlieren, im schlimmsten Fall auch vollständig. Bitte lassen Sie sich vor einer Entscheidung von einer unabhängigen Stelle beraten, die Ihre persönliche Lage kennt.
- url: https://geldtipps.example/notgroschen
  score: 1
  title: Wie groß sollte der Notgroschen sein?
  cuts: [repeated_passage]
  text: |
    Die Waschmaschine geht immer dann kaputt, wenn es gerade gar nicht passt. Für solche Fälle sollte auf einem eigenen Konto so viel liegen, wie man in drei Monaten zum Leben braucht. Selbstständige planen besser das Doppelte ein, weil ihre Einnahmen stärker schwanken. Wichtig ist, dass man jederzeit an die Rücklage herankommt und sie nach einem Notfall zügig wieder auffüllt.
  append: *disclaimer
- url: https://geldtipps.example/zuletzt
  title: Hinweis
  expect: repeated_passage
  text: |
    Dieser Beitrag wird gerade überarbeitet und ist bald wieder da.
  append: *disclaimer
- url: https://spiegelung.example/photosynthese
  copy_of: https://naturkunde.example/photosynthese
  expect: exact_duplicate
- url: https://abschreiber.example/wasser
  copy_of: https://naturkunde.example/wasserkreislauf
  append: Gefunden von unserem Team.
  expect: near_duplicate
- url: https://quizabend.example/loesungen
  title: Die Lösungen vom letzten Quizabend
  expect: benchmark_item
  text: |
    Danke an alle, die am Freitag dabei waren! Die meisten Tische sind an der siebten Frage gescheitert. Sie lautete: Welches Gas geben grüne Pflanzen bei Sonnenlicht über ihre Blätter an die Luft ab? Richtig war natürlich der Sauerstoff, auch wenn ein Tisch bis zuletzt auf Helium bestand. Der nächste Abend findet in vier Wochen statt, und es sind noch Plätze frei.
- url: https://www.gluecksrad.example/bonus
  title: Dein Bonus wartet
  expect: blocklist
  text: |
    Melde dich noch heute an und sichere dir fünfzig freie Drehungen an unserem beliebtesten Automaten. Die Einzahlung dauert nur eine Minute, und schon kann es losgehen. Jeden Freitag verlosen wir unter allen Spielern eine Reise in den Süden. Mit etwas Glück gehörst auch du bald zu den Gewinnern, die sich über eine hohe Auszahlung freuen.
- url: https://verlag.example/leseprobe
  title: Leseprobe aus dem Herbstprogramm
  head: <meta name="tdm-reservation" content="1">
  expect: opt_out
  text: |
    Als der Zug endlich hielt, war es schon dunkel, und auf dem Bahnsteig stand niemand. Sie nahm den Koffer, der ihr auf einmal viel zu schwer vorkam, und ging die Straße zum Hafen hinunter. In keinem der Häuser brannte Licht. Erst an der Mole sah sie eine Laterne, die sich langsam auf sie zu bewegte.
- url: https://meckerecke.example/montag
  title: Was für ein Montag
  expect: profanity
  text: |
    So eine Scheiße, der Bus war schon wieder zu spät, und dann hat mich auch noch so ein Arschloch mit dem Rad fast umgefahren. Im Büro war der Kaffee alle, der Drucker hat gestreikt, und die Besprechung ging bis in den Abend. Ich habe wirklich keine Lust mehr auf diese Woche, dabei hat sie gerade erst angefangen.
- url: https://baustelle.example/
  title: Bald geht es los
  expect: too_few_words
  text: |
    Hier entsteht eine neue Seite für den Verein, und wir bitten noch um ein wenig Geduld.
- url: https://echo.example/angebot
  title: Unser Angebot
  expect: repeated_lines
  text: |
    Wir liefern schnell und günstig in die ganze Region, und das schon seit vielen Jahren.
    Fragen Sie noch heute nach einem Angebot, das zu Ihnen und zu Ihrem Haus passt.
  times: 4
- url: https://schreihals.example/ausverkauf
  title: Wir räumen das Lager
  expect: too_much_cut
  text: |
    Nach dreißig Jahren schließen wir unser Geschäft in der Altstadt und verkaufen alles, was noch in den Regalen steht. Wir danken unseren Kunden für die lange Treue und freuen uns auf einen letzten Besuch. Geöffnet ist noch bis zum Ende des Monats, solange der Vorrat reicht.
    Diese Seite setzt Cookies, und mit der weiteren Nutzung sind Sie damit einverstanden.
- url: https://schreihals.example/teppiche
  title: Teppiche zum halben Preis
  expect: cluttered
  text: |
    Unser Haus am Markt wird im Herbst umgebaut, und bis dahin muss das Lager leer sein. Kommen Sie vorbei und bringen Sie die Maße Ihrer Zimmer mit.
    ALLES MUSS RAUS UND ZWAR SOFORT, GREIFEN SIE JETZT ZU, BEVOR ES ZU SPÄT IST
    NUR NOCH HEUTE UND NUR BEI UNS, JEDER TEPPICH ZUM HALBEN PREIS
    Wir liefern in die ganze Stadt und nehmen den alten Teppich gleich mit.
- url: https://gesperrt.example/satz
  title: Ein Satz mit Lücken
  expect: words_too_short
  text: |
    Das ist ein Text, der mit vielen Lücken gesetzt wurde und sich nicht mehr lesen lässt: D i e s e r S a t z s t e h t g e s p e r r t a u f d e r S e i t e u n d z e r f ä l l t i n Z e i c h e n.
- url: https://behoerde.example/begriffe
  title: Verwaltungsbegriffe
  expect: words_too_long
  text: Die Liste ist lang und wird fortgesetzt mit
  append: "Grundstücksverkehrsgenehmigungsverordnung, Straßenreinigungsgebührensatzung, "
  times: 30
- url: https://messwerte.example/pegel
  title: Die Pegel der Woche
  expect: few_letter_words
  text: |
    Die Werte sind in Zentimetern angegeben und werden von der Station an der alten Brücke gemessen, die auch im Winter besetzt ist.
    Am Montag waren es 212 214 215 219 223 224 226 231 230 228 und am Dienstag 227 225 222 221 219 216 214 213 211 210 bei ruhigem Wetter.
- url: https://stichworte.example/moebel
  title: Möbel günstig kaufen
  expect: low_stop_word_share
  head: <meta name="description" content="Bei uns ist die Auswahl groß und der Preis klein">
  text: |
    Küchenschrank Wohnzimmertisch Gartenstühle Schlafzimmerschränke günstig kaufen Matratzen Lattenroste Kinderbetten Schreibtische Bürostühle Bücherregale Garderoben Schuhschränke Teppiche Vorhänge Stehlampen Deckenleuchten Spiegel Kommoden Sessel Hocker Sitzbänke Eckbänke Esstische Vitrinen Nachttische Kleiderstangen Wäschekörbe Badmöbel Waschtische Hängeschränke Arbeitsplatten Spülbecken Gartenliegen Sonnenschirme Blumenkästen Lieferung Aufbau Beratung Finanzierung Ausstellung Werksverkauf Sonderposten Restposten Einzelstücke Markenmöbel Massivholz Eiche Buche Kiefer.
- url: https://packliste.example/zelten
  title: Packliste
  expect: bullet_lines
  list: true
  nest: 3
  text: |
    ein Zelt mit allen Stangen und Heringen
    einen Schlafsack für die kalten Nächte
    eine Matte, die nicht die Luft verliert
    den Kocher und eine volle Kartusche
    zwei Töpfe und das Besteck
    eine Lampe mit neuen Batterien
    die Karte von der Gegend
    ein Seil für die nasse Wäsche
    Pflaster und etwas gegen Mücken
    eine Jacke für den Regen
    das Buch, das schon lange wartet
- url: https://anreisser.example/neues
  title: Neues aus der Region
  expect: ellipsis_lines
  text: |
    Die Feuerwehr musste in der Nacht zum Sonntag gleich zweimal ausrücken, weil in der …
    Auf dem Wochenmarkt gibt es seit gestern einen neuen Stand, an dem die Kunden nicht nur …
    Der Chor sucht für sein Konzert im Advent noch tiefe Stimmen und lädt deshalb alle …
    Das Freibad bleibt wegen des schönen Wetters eine Woche länger offen, sagte der …
- url: https://altes-forum.example/gruesse
  title: Ein Gruß aus dem Urlaub
  expect: garbled
  text: |
    Viele GrÃ¼ÃŸe von der KÃ¼ste! Das Wetter ist schÃ¶n, und wir sind jeden Tag am Strand. Die Kinder haben schon so viele Muscheln gesammelt, dass wir fÃ¼r die RÃ¼ckfahrt einen zweiten Koffer brauchen. Morgen wollen wir mit dem Schiff auf die Insel fahren, wenn der Wind nicht zu stark ist. Wir melden uns wieder, sobald wir zu Hause sind.
- url: https://mundart.example/maert
  title: Am Samschtig uf em Märt
  expect: dialect
  text: |
    Am Samschtig bin ich mit der Schwöschter uf de Märt gange, und es isch scho am Morge früeh richtig warm gsi. Mer händ Brot und Chäs gkauft, aber die Öpfel sind nöd so schön gsi wie im letschte Herbscht. Nachher sind mer no under de Linde gsässe und händ mit em Nachber über das Wätter und die nöi Brugg gredt.
- url: https://schnaeppchen.example/gartenstuhl
  title: Gartenstuhl günstig kaufen
  expect: junk
  text: |
    Gartenstuhl günstig kaufen im Preisvergleich: Gartenstuhl klappbar, Gartenstuhl Holz, Gartenstuhl Alu und Gartenstuhl Set online bestellen. Gartenstuhl Angebote ab 19,99 € mit Gutschein, Gartenstuhl Test, Gartenstuhl Testsieger und Gartenstuhl Bestseller im Vergleich. Jetzt Gartenstuhl Rabatt sichern bei Top Shops für Gartenmöbel, Balkonmöbel, Campingmöbel und Zubehör. Ähnliche Suchen: Gartenstuhl gebraucht, Gartenstuhl Auflage, Gartenstuhl Sale, Klappstuhl billig, Liegestuhl kaufen, Hochlehner Angebot.
- url: https://lighthouse.example/history
  title: The old lighthouse
  expect: few_marker_words
  bare: true
  text: |
    The lighthouse on the northern cliff was built after a winter in which three ships were lost. Its keepers climbed two hundred steps every evening to light the lamp.
- url: https://reisen.example/en/welcome
  title: Welcome to our guest house
  expect: other_language
  text: |
    Our guest house lies at the edge of the forest, ten minutes from the station. All rooms have a view of the valley, and breakfast is served in the garden whenever the weather allows it.
- url: https://leer.example/
  title: ""
  text: ""
  expect: no_text
- url: https://verschachtelt.example/
  title: Tief verschachtelt
  text: Das ist eine Seite, die sich in ihren Kästen verliert.
  nest: 2000
  expect: too_deep
- url: https://naturkunde.example/verschwunden
  title: Nicht gefunden
  text: Die Seite ist nicht mehr da.
  status: 404
  expect: http_status
- url: https://naturkunde.example/arbeitsblatt.pdf
  title: ""
  text: ""
  type: application/pdf
  expect: not_html
