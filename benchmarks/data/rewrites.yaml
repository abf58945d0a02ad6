# Faithful rewrites of the sample's pages, each named by the end of its URL. A model wrote them for this project.
# `talk`, `number` and `name` are sentences that spoil one.
- page: photosynthese
  style: child_textbook
  text: |
    Hast du dich schon einmal gefragt, was Pflanzen essen? Sie kochen sich ihr Essen selbst! Ihre Küche sind die Blätter, und ihr Herd ist die Sonne. Als Zutaten brauchen sie Wasser, das sie mit den Wurzeln trinken, und ein Gas aus der Luft. Es heißt Kohlenstoffdioxid. Ein grüner Farbstoff fängt das Licht ein, so wie ein Schwamm Wasser aufsaugt. Am Ende ist Zucker fertig. Nebenbei entsteht Sauerstoff, den du zum Atmen brauchst. Das Ganze nennt man Photosynthese.
  talk: Ich habe versucht, alles möglichst kindgerecht zu formulieren.
  number: Eine Buche stellt so jeden Tag 9400 Liter Sauerstoff her.
  name: Entdeckt hat das der Arzt Jan Ingenhousz.
- page: photosynthese
  style: expert_textbook
  text: |
    # 1 Grundlagen der Photosynthese

    Grüne Pflanzen synthetisieren Zucker aus zwei Ausgangsstoffen, nämlich Wasser und Kohlenstoffdioxid. Als Energiequelle dient Sonnenlicht, dessen Absorption das Chlorophyll der Blattzellen übernimmt. Während die Wasserversorgung über das Wurzelwerk erfolgt, tritt das Gas durch Öffnungen der Blattunterseite ein. Als Nebenprodukt wird Sauerstoff frei.

    ## 1.1 Begrenzende Faktoren

    Die Reaktionsgeschwindigkeit wird unter anderem durch Temperatur und Lichtstärke bestimmt, woraus sich das gebremste Wachstum an schattigen Standorten erklärt. Als Speicherform des Zuckers überwiegt die Stärke.
  talk: Dieses Kapitel wurde auf Grundlage des von Ihnen gelieferten Materials erstellt.
  number: Der Wirkungsgrad liegt bei 34 Prozent.
  name: Den zugehörigen Zyklus klärte Melvin Calvin auf.
- page: wasserkreislauf
  style: blog
  text: |
    **Warum der Regen von gestern morgen wiederkommt**

    Kein Tropfen verschwindet je von unserem Planeten. Schauen wir uns seine Reise an! Zuerst heizt die Sonne Meere und Seen auf, und Wasser verdunstet. Der Dampf steigt nach oben, wo es kälter ist. Dort wird er wieder zu Tröpfchen, und wir sehen Wolken. Irgendwann regnet oder schneit es. Das Wasser sickert in den Boden oder kehrt in Flüssen zum Meer zurück. Was geht dich das an? Der Klimawandel treibt den Kreislauf wohl an, und das bringt hier Starkregen und dort Dürre.
  talk: Soll ich den Beitrag noch kürzen oder einen anderen Ton wählen?
  number: Jedes Jahr verdunsten 505.000 Kubikkilometer.
  name: Besonders hart trifft es Spanien.
- page: buchdruck
  style: encyclopedia
  text: |
    Der Buchdruck mit beweglichen Lettern ist ein Verfahren zur Vervielfältigung von Schriften, das Johannes Gutenberg um 1450 in Mainz erfand. Metallene Buchstaben werden dabei zu einer Seite gefügt, mit Farbe versehen und auf Papier gepresst; anschließend stehen sie für den nächsten Satz bereit. Die Technik löste das monatelange Abschreiben ab und verbilligte Bücher stark. Sie förderte die Lesefähigkeit, den Austausch in der Wissenschaft sowie die Reformation und gilt als eine Voraussetzung der europäischen Neuzeit.
  talk: "Hinweis: Werbung und Wertungen aus der Vorlage habe ich weggelassen."
  number: Die erste Bibel erschien 1455 in einer Auflage von 180 Stück.
  name: Den größten Nutzen daraus zog Martin Luther.
- page: buchdruck
  style: dialogue
  text: |
    **Lena:** Herr Vogt, warum hatten früher so wenige Leute Bücher?
    **Herr Vogt:** Weil jedes Buch mit der Hand kopiert werden musste, Lena. Das konnten nur Klöster, Fürsten und wohlhabende Bürger bezahlen.
    **Lena:** Und was hat Gutenberg anders gemacht?
    **Herr Vogt:** Er hat Mitte des 15. Jahrhunderts einzelne Buchstaben aus Metall benutzt, die man immer wieder neu zusammensetzen konnte.
    **Lena:** Hat das denn viel verändert?
    **Herr Vogt:** Sehr viel. Bücher wurden billiger, mehr Menschen konnten lesen, und neue Gedanken machten rasch die Runde.
  talk: Der Dialog oben folgt wie verlangt dem Muster von Frage und Antwort.
  number: Bis 1520 gab es schon Hunderte Druckereien.
  name: Das Geld dafür lieh ihm ein Kaufmann aus Nürnberg.
- page: gewaltenteilung
  style: child_textbook
  text: |
    Stell dir ein Fußballspiel vor, bei dem ein Spieler die Regeln erfindet und zugleich Schiedsrichter ist. Das wäre unfair! Darum teilt eine Demokratie die Macht auf. Das Parlament macht die Gesetze. Die Regierung setzt sie um. Die Gerichte prüfen, ob sich alle daran halten. In Deutschland steht das im Grundgesetz, unserem wichtigsten Regelbuch. Verletzt ein Gesetz deine Grundrechte, darf das Bundesverfassungsgericht es streichen. Auch die Opposition und die Medien passen auf, was die Regierung tut.
  talk: Hier ist das erste Kapitel für das Schulbuch, wie du es wolltest.
  number: Im Bundestag sitzen 630 Abgeordnete.
  name: Die Idee stammt von Montesquieu.
- page: immunsystem
  style: dialogue
  text: |
    Schülerin: Wie hält mein Körper Viren und Bakterien fern?
    Lehrer: Zunächst mit der Haut und den Schleimhäuten. Was trotzdem hineinkommt, wird meistens von Fresszellen vernichtet.
    Schülerin: Und wenn die es nicht schaffen?
    Lehrer: Dann stellen weiße Blutkörperchen passende Antikörper her. Bis es so weit ist, vergehen ein paar Tage, und du hast vielleicht Fieber.
    Schülerin: Wozu ist dann eine Impfung gut?
    Lehrer: Sie zeigt der Abwehr ungefährliche Teile des Erregers. Gedächtniszellen merken sie sich, und du wirst seltener schwer krank.
  talk: Als Assistent kann ich keine ärztliche Beratung geben.
  number: Der Schutz liegt bei 95 Prozent.
  name: Das fand Robert Koch heraus.
- page: strom
  style: expert_textbook
  text: |
    Als elektrischer Strom wird die gerichtete Bewegung von Ladungsträgern bezeichnet; in metallischen Leitern handelt es sich um Elektronen. Ihre Ursache ist die Spannung mit der Einheit Volt. Die Stromstärke ist definiert als die je Sekunde transportierte Ladung. Der Widerstand eines Drahtes wächst mit seiner Länge und sinkt mit seiner Dicke, und an ihm geht Energie in Wärme über. Bei konstantem Widerstand sind Spannung und Stromstärke einander proportional. Diese Beziehung heißt ohmsches Gesetz und ist experimentell leicht zu bestätigen.
  talk: Der Originaltext enthielt keine Formeln, daher fehlen sie auch hier.
  number: Im Haushalt liegen 230 Volt an.
  name: Die Einheit ist nach Alessandro Volta benannt.
- page: inflation
  style: blog
  text: |
    ## Wo ist mein Geld geblieben?

    Der Einkaufswagen ist so voll wie immer, aber an der Kasse zahlst du mehr? Dann spürst du die Inflation. So kommt es dazu:

    1. Alle wollen mehr kaufen, als es gibt, also heben die Unternehmen ihre Preise an.
    2. Energie und Rohstoffe verteuern sich, und die Produkte ziehen nach.
    3. Dein Geld reicht für weniger. Wer wenig verdient, merkt das zuerst.

    Gegensteuern kann die Zentralbank mit höheren Zinsen. Kredite werden dann seltener, doch leider lahmt womöglich auch die Wirtschaft.
  talk: Ich hoffe, dieser Blogbeitrag entspricht deinen Vorstellungen!
  number: Im Jahr 2022 war es besonders schlimm.
  name: Darüber entscheidet Christine Lagarde.
- page: vulkane
  style: child_textbook
  text: |
    Die Hülle der Erde ist wie eine zerbrochene Eierschale. Ihre Stücke heißen Platten, und sie wandern ganz langsam. Manchmal taucht eine Platte unter ihre Nachbarin. Tief unten ist es so heiß, dass Gestein schmilzt wie Schokolade im Topf. Dieser Brei heißt Magma. Er steigt nach oben. Gase drücken darin wie in einer geschüttelten Sprudelflasche. Dann bricht der Vulkan aus, und Lava fließt heraus. Trotzdem wohnen dort viele Menschen, weil auf den Böden alles gut wächst. Forscher passen auf und warnen sie.
  talk: Die Aufgabe war, schwere Wörter für Zehnjährige zu erklären.
  number: Die Lava ist 1200 Grad heiß.
  name: So war es auch am Vesuv in Italien.
- page: bienen
  style: encyclopedia
  text: |
    Wildbienen sind überwiegend einzeln lebende Verwandte der Honigbiene, von denen es in Deutschland über 500 Arten gibt. Als Nistplätze dienen Erdgänge und Totholz, in denen die Weibchen ihren Nachwuchs mit Pollen ausstatten. Als Bestäuber haben die Insekten hohen ökologischen und landwirtschaftlichen Wert; einige sind auf nur eine Nahrungspflanze spezialisiert. Rund 50 Prozent der Arten sind bedroht, was auf schwindende Lebensräume und Ackergifte zurückgeführt wird. Dem Schutz dienen offene Sandflächen und Wiesen, die nicht gemäht werden.
  talk: Dieser Lexikoneintrag fasst den vorgegebenen Text sachlich zusammen.
  number: Weltweit sind 20.000 Arten bekannt.
  name: Die meisten leben in Bayern.
- page: primzahlen
  style: dialogue
  text: |
    Frage 1: Woran erkenne ich eine Primzahl?
    Antwort: Du kannst sie nur durch 1 und durch sie selbst teilen. Das gilt etwa für 2, 3, 5 und 7.
    Frage 2: Hören die Primzahlen irgendwann auf?
    Antwort: Nein, das wusste man schon in der Antike. Hättest du eine vollständige Liste, könntest du alles darin malnehmen und eins addieren. Keine deiner Zahlen teilt das Ergebnis, also fehlt dir eine.
    Frage 3: Wer braucht so etwas?
    Antwort: Jeder, der im Internet Daten verschlüsselt. Ein riesiges Produkt wieder zu zerlegen, überfordert nämlich sogar Computer.
  talk: Wenn du weitere Fragen brauchst, sag mir einfach Bescheid.
  number: Übliche Schlüssel haben 2048 Bit.
  name: Der Beweis stammt von Euklid.
- page: dialekte
  style: blog
  text: |
    Klingt deine Oma anders als die Nachrichten? Dann spricht sie vermutlich Dialekt, also die Sprache ihrer Region. Und die ist sogar älter als unser Hochdeutsch! Weil früher kaum jemand weit herumkam, ging jede Gegend beim Sprechen eigene Wege. Im Süden wurde im Mittelalter aus „Water“ unser „Wasser“, im Norden blieb alles beim Alten. Seit dem 20. Jahrhundert drängen Schule und Medien die Mundarten zurück, doch Schweizer und Österreicher halten an ihnen fest. Keine Sorge übrigens: Kinder kommen mit beidem bestens zurecht.
  talk: Anbei meine Neufassung des Artikels als Blogpost.
  number: Noch 57 Prozent sprechen eine Mundart.
  name: Die Grenze verläuft bei Düsseldorf.
- page: jahreszeiten
  style: expert_textbook
  text: |
    Die Jahreszeiten sind entgegen einer verbreiteten Annahme keine Folge des wechselnden Sonnenabstands. Maßgeblich ist die um rund 23° geneigte Erdachse, deren Ausrichtung über den Umlauf hinweg erhalten bleibt. Auf der jeweils zugewandten Halbkugel wirken zwei Effekte zusammen: Der steilere Einfall der Strahlung erhöht die Energie pro Fläche, und die Tageslänge nimmt zu. Nord- und Südhalbkugel verhalten sich folglich gegenläufig. Am Äquator bleibt die Schwankung klein, weshalb das Jahr dort meist nach Regen- und Trockenzeit gegliedert wird.
  talk: Im Folgenden wird der Webtext für ein Fachpublikum aufbereitet.
  number: Der Abstand beträgt 150 Millionen Kilometer.
  name: Die Bahn berechnete Johannes Kepler.
- page: radweg
  style: encyclopedia
  text: |
    Der Radweg am Mühlbach ist ein kommunales Bauvorhaben, dessen Kosten die Verwaltung inzwischen auf etwa 1,4 Mio. Euro beziffert. Die Verteuerung geht auf den weichen Untergrund des Ufers zurück, der eine Befestigung erfordert. Aus Sicht der Opposition wurde das Gelände zu spät untersucht. Die Mehrheit begründet ihr Festhalten mit der Bedeutung der Strecke als Schulweg, auf dem die Polizei zuletzt 11 Unfälle in einem Jahr zählte. Der Beschluss ist für den 14. März 2090 vorgesehen.
  talk: Mehr Informationen gibt der Text, den ich bekommen habe, nicht her.
  number: Ursprünglich waren 2,3 Millionen Euro eingeplant.
  name: Das sagte Bürgermeisterin Sabine Kettler.
- page: kompost
  style: child_textbook
  text: |
    Aus Apfelschalen und Laub kannst du Erde machen. Das dauert ungefähr ein Jahr. Du brauchst einen Behälter ohne Boden, denn die Würmer sollen hineinkriechen. Sie sind deine Helfer. Lege zuerst Zweige hinein. Dann stapelst du Feuchtes und Trockenes wie bei einer Torte. Fleisch bleibt draußen, sonst kommen Ratten. Stinkt dein Haufen? Dann braucht er Luft. Schaufle ihn um und gib Stroh dazu. Wenn alles dunkel ist und wie im Wald riecht, ist dein Kompost fertig.
  talk: Okay, ich schreibe das jetzt für Kinder um.
  number: Im Inneren wird es 65 Grad warm.
  name: Das hat schon Charles Darwin beobachtet.
- page: waermepumpe
  style: blog
  text: |
    Steht bei dir eine neue Heizung an? Dann hast du sicher schon von der Wärmepumpe gehört. Sie zapft mit Hilfe von Strom die Luft vor deinem Haus an. Das klappt auch im Altbau, sofern du große Heizkörper und ein gedämmtes Dach hast. Mach im nächsten Winter einfach die Probe: Dreh den alten Kessel auf 50 °C herunter. Frierst du nach einigen Tagen in keinem Zimmer, sieht es gut aus. Vergleiche dann in Ruhe verschiedene Angebote, bevor du unterschreibst.
  talk: "[Hier könnte ein Bild eingefügt werden]"
  number: Der Staat zahlt bis zu 70 Prozent dazu.
  name: Gute Geräte baut Viessmann.
- page: hochmoor
  style: encyclopedia
  text: |
    Ein Hochmoor ist ein Feuchtgebiet, dessen Torfschicht jährlich um etwa einen Millimeter zunimmt und daher Jahrtausende alt ist. Zu seinen Pflanzen zählen das Wollgras und der Sonnentau, der Fliegen an klebrigen Blättern festhält. Gelegentlich sind Kraniche zu beobachten. Der Torf diente den Bauern einst als Brennstoff; inzwischen ist das Gebiet geschützt. Besucher durchqueren es auf einem Steg aus Holzbohlen, der zu einem Aussichtsturm führt und bei Nässe rutschig wird. Familien benötigen für den Rundweg gut vier Stunden.
  talk: Die Zeilen über Cookies und das Menü wurden beim Umschreiben entfernt.
  number: Die Runde ist 14 Kilometer lang.
  name: Das Moor liegt im Schwarzwald.
- page: linsensuppe
  style: dialogue
  text: |
    Mia: Was muss ich für eine Linsensuppe einkaufen?
    Lehrer: Außer den Linsen besorgst du Lauch, Kartoffeln und zwei Möhren. Öl, Brühe, Salz und Essig hast du bestimmt im Schrank.
    Mia: Womit fange ich an?
    Lehrer: Du zerkleinerst das Gemüse und lässt es im Öl anbraten. Danach gibst du Linsen und Brühe in den Topf und wartest gut 30 Minuten.
    Mia: Wann würze ich?
    Lehrer: Salz und Essig kommen zuletzt an die Suppe. Heb dir etwas auf, denn aufgewärmt ist sie noch leckerer.
  talk: Aus dem Rezept sollte ich ein Lehrgespräch machen, und das ist das Ergebnis.
  number: Du brauchst 250 Gramm Linsen.
  name: So kocht sie auch Alfons Schuhbeck.
- page: inflation
  style: encyclopedia
  text: |
    Inflation ist ein anhaltender Anstieg des Preisniveaus, durch den die Kaufkraft des Geldes abnimmt. Ihrer Messung liegt ein Warenkorb zugrunde, der den Verbrauch eines Durchschnittshaushalts abbildet. Auslöser sind ein Überhang der Nachfrage oder höhere Kosten der Unternehmen, etwa für Rohstoffe und Energie. Die Lasten treffen vor allem Geringverdiener. Für stabile Preise ist die Zentralbank zuständig. Mit einer Zinserhöhung dämpft sie Kreditaufnahme und Nachfrage, nimmt dabei jedoch ein schwächeres Wirtschaftswachstum in Kauf.
  talk: Gemäß den Anweisungen beginnt der Eintrag mit einer Definition.
  number: Angestrebt werden 2 Prozent im Jahr.
  name: Zuständig ist dafür die Bundesbank in Frankfurt.
